"""What plan asks of a cluster. It changes nothing."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.reading import from_disk
from lyftctl.control.workflow.settings import FILE
from lyftctl.engine.checkpoints.remote import LEASE, Lease, folder_of
from lyftctl.executors.nomad import holdings, identity, nodes, permissions
from lyftctl.executors.nomad.client import Denied
from lyftctl.executors.nomad.jobs import secret_names, variable_items
from lyftctl.executors.nomad.nodes import Unsuitable
from lyftctl.executors.nomad.resource import nomad_of
from lyftctl.model import secrets
from lyftctl.model.errors import LyftError, Problem
from lyftctl.model.manifest import JobSpec, Manifest, Owned
from lyftctl.model.plan import Deployment
from lyftctl.model.text import size, some
from lyftctl.sdk.buckets.client import Bucket, endpoint_of
from lyftctl.sdk.progress import DEPLOYMENT
from lyftctl.sdk.site import Site

VARIABLE_BYTES = 64 * 1024
"""Nomad's limit on the names and values in one variable."""


def require_nodes(site: Site, owned: Iterable[Owned]) -> None:
    """Raises unless every node that has run one of the deployment's jobs answers."""
    for thing in owned:
        if thing.kind == "nomad":
            holdings.allocations(site, nomad_of(thing))


def doubts(site: Site, record: Deployment) -> list[str]:
    """Why the run's jobs may be on another cluster than the one that a destroy would now reach."""
    places = [nomad_of(thing) for thing in record.owned if thing.kind == "nomad"]
    if any(identity.recorded(site, nomad) for nomad in places):
        return [doubt for nomad in places if (doubt := identity.doubt(site, nomad))]
    # Version 0.1.0 recorded no cluster. But a job that it launched has a variable until it is destroyed.
    launched = any(site.progress.mark(DEPLOYMENT, LEASE + name, Lease) for name in site.cluster_jobs)
    if launched and record.phase != "destroying":
        found = (holdings.find(site, nomad) for nomad in places)
        if not any(it.addresses() or it.denials for it in found):
            addresses = some(sorted({nomad.address for nomad in places}))
            return [f"Nomad at {addresses} has nothing of this run, so it may be another cluster or region"]
    return []


def require_cluster(site: Site, before: Manifest | None, after: Manifest) -> None:
    if before and _place(before) != _place(after):
        raise LyftError(
            f"the checkpoints cannot safely be moved from {_place(before)} to {_place(after)}",
            "Deploy it under a new --prefix, or destroy it first.",
        )
    if after.checkpoints:
        Bucket(after.checkpoints).entries(folder_of(after.checkpoints, site.run_id))
    groups: dict[str, list[JobSpec]] = defaultdict(list)
    for job in (job for job in after.jobs if job.placement):
        groups[job.group or ""].append(job)
    if problems := [it for jobs in groups.values() for it in _problems(site, after, jobs)]:
        raise LyftError(problems)


def _problems(site: Site, manifest: Manifest, jobs: list[JobSpec]) -> Iterator[Problem]:
    """Of one group's jobs."""
    group, placement = jobs[0].group, jobs[0].placement
    assert group and placement
    try:
        for job in jobs:
            _require_small_secrets(job, manifest)
        permissions.require(placement, site.run_id)
        nodes.require_room(placement, jobs)
    except LyftError as error:
        option = (
            error.option if isinstance(error, Unsuitable) else "token" if isinstance(error, Denied) else ""
        )
        where = ("groups", group, "nomad", *filter(None, [option]))
        file, line = site.base / FILE, None
        with suppress(LyftError):  # a saved plan can be applied without the file
            line = Document.from_yaml(file, from_disk).line(where)
        for it in error.problems:
            yield Problem(f"{'.'.join(where)}: {it.message}", os.path.relpath(file), line, it.hint)


def _require_small_secrets(job: JobSpec, manifest: Manifest) -> None:
    names = list(filter(secrets.resolves, secret_names(job, manifest.checkpoints)))
    total = sum(len(os.fsencode(key + value)) for key, value in variable_items(names).items())
    if total > VARIABLE_BYTES:
        limit = f"a Nomad variable holds {size(VARIABLE_BYTES)}"
        raise LyftError(f"the secrets of job {job.name} ({some(names)}) take {size(total)}, and {limit}")


def _place(manifest: Manifest) -> str:
    bucket = manifest.checkpoints
    if bucket is None:
        return "the state folder"
    return f"s3://{bucket['bucket-name']}/{bucket['prefix']} at {endpoint_of(bucket)}"
