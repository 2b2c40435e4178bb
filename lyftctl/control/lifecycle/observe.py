"""status, journal and logs."""

from pathlib import Path

from lyftctl.control.deployments import alive, find, find_all, interruption, site_of
from lyftctl.control.observation import job_statuses
from lyftctl.control.resources import process
from lyftctl.control.statedb import State
from lyftctl.engine.runtime.job_files import JobLog
from lyftctl.engine.storage.checkpoints import DEPLOYMENT
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import Ledger
from lyftctl.model.plan import Deployment
from lyftctl.model.results import DeploymentStatus, LogEntry, Operation
from lyftctl.model.text import some


def _deployed(state: State, name: str | None) -> list[Deployment]:
    return [find(state, name)] if name else [it for it in state.deployments().values() if alive(it)]


def status(folder: Path, name: str | None) -> list[DeploymentStatus]:
    state = State(folder)
    return [status_of(state, record) for record in _deployed(state, name)]


def status_of(state: State, record: Deployment) -> DeploymentStatus:
    site = site_of(state, record)
    jobs = list(job_statuses(site, record.manifest).values())
    if not any(map(process.is_active, jobs)):  # one may have finished since the counts were read
        site = site_of(state, record)
    progress, interrupted = site.progress, interruption(state, record.name)
    healthy = (
        all(job.state in ("starting", "running", "finished") for job in jobs)
        and progress.dead_letters <= record.manifest.expect.dead_letters
        and record.phase != "destroying"
        and not interrupted
    )
    return DeploymentStatus(
        name=record.name,
        run_id=record.run_id,
        serial=record.serial,
        phase=record.phase,
        healthy=healthy,
        dead_letters=progress.dead_letters,
        jobs=jobs,
        ledger=Ledger.of(progress.counts),
        steps={step: counts for step, counts in progress.counts.items() if step != DEPLOYMENT and counts},
        interrupted=interrupted,
    )


def journal(folder: Path, name: str | None) -> list[Operation]:
    state = State(folder)
    names = state.journalled()
    if not names or name not in (None, *names):
        find_all(state, name)  # says why there is nothing to show
    operations = (it for known in names if name in (None, known) for it in state.operations(known))
    return sorted(operations, key=lambda operation: operation.id)


def job_logs(folder: Path, name: str | None, job: str | None = None) -> list[JobLog]:
    state = State(folder)
    jobs = [(record, it.name) for record in _deployed(state, name) for it in record.manifest.jobs]
    if job is not None and all(job != it for _, it in jobs):
        raise LyftError(
            f"there is no job called {job}", f"The jobs are: {some(it for _, it in jobs) or 'none'}."
        )
    return [
        JobLog(state.run_folder(it.name, it.run_id).log(name)) for it, name in jobs if job in (None, name)
    ]


def logs(folder: Path, name: str | None, job: str | None = None, tail: int | None = None) -> list[LogEntry]:
    entries = sorted(
        (it for log in job_logs(folder, name, job) for it in log.read_new()), key=lambda it: it.time
    )
    return entries if tail is None else entries[max(0, len(entries) - tail) :]
