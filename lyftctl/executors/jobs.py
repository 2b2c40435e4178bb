"""Starts, watches and stops jobs, each here or on Nomad as its group says."""

import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from lyftctl.engine.checkpoints.remote import LEASE, Lease
from lyftctl.engine.runtime.job_files import JobLog, Orders
from lyftctl.executors import local
from lyftctl.executors.nomad.jobs import NomadJob, halt
from lyftctl.model.manifest import JobSpec, Manifest
from lyftctl.model.results import JobStatus
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.site import Site

LogReader = JobLog | NomadJob


def orders_for(site: Site, job: JobSpec) -> Orders:
    return Orders(site.run_id, str(site.base), job, site.bucket)


def status(site: Site, job: JobSpec) -> JobStatus:
    return NomadJob(site, job).status() if job.placement else local.status(site.run.folder, job.name)


def job_statuses(site: Site, manifest: Manifest) -> dict[str, JobStatus]:
    return {job.name: status(site, job) for job in manifest.jobs}


def is_alive(site: Site, job: JobSpec) -> bool:
    return NomadJob(site, job).is_alive() if job.placement else local.is_alive(site.run.folder, job.name)


def log_reader(site: Site, job: JobSpec) -> LogReader:
    return NomadJob(site, job) if job.placement else JobLog(site.run.folder.log(job.name))


def launch(site: Site, job: JobSpec) -> None:
    orders = replace(orders_for(site, job), launch=secrets.token_hex(8))
    if site.bucket:
        site.run.commit(Commit({(DEPLOYMENT, LEASE + job.name): Lease(orders.launch)}))
    if job.placement:
        NomadJob(site, job).launch(orders)
    else:
        local.launch(site, orders)


def stop(site: Site, jobs: Sequence[JobSpec]) -> None:
    """Returns once none of them can write any more."""
    local.stop(site, [job.name for job in jobs if not job.placement])
    for job in (job for job in jobs if job.placement):
        remote = NomadJob(site, job)
        halt(remote.nomad, [remote.id])
        mark_stopped(site, job)


def mark_stopped(site: Site, job: JobSpec) -> None:
    """On a cluster, this also shuts out any copy of it that was cut off."""
    if job.placement:
        site.run.commit(Commit({(DEPLOYMENT, LEASE + job.name): None}))
    else:
        local.mark_stopped(site.run.folder, job.name)
