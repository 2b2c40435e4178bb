"""Jobs as processes on this machine."""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from lyftctl import __version__
from lyftctl.engine.runtime.heartbeat import read_heartbeat, vouched, write_heartbeat
from lyftctl.engine.runtime.job_files import (
    JOB,
    RUN_FOLDER,
    RUN_ID,
    JobReport,
    Orders,
    read_report,
    write_report,
)
from lyftctl.model import secrets
from lyftctl.model.errors import LyftError
from lyftctl.model.limits import MIB
from lyftctl.model.manifest import JobSpec
from lyftctl.model.results import JobStatus
from lyftctl.model.text import some
from lyftctl.sdk.run_folder import RunFolder
from lyftctl.sdk.site import Site
from lyftctl.sdk.system import children
from lyftctl.sdk.system.disk import is_locked, try_lock, write_atomically

MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(4 * MIB), "MALLOC_TRIM_THRESHOLD_": str(48 * MIB)}
"""Has glibc reuse the memory of chunks, where it would ask the kernel for fresh pages each time."""
GRACE_SECONDS = 5
KILL_SECONDS = 15
DIED = "its processes are gone, though it was not stopped"


@dataclass(frozen=True)
class Marked:
    pid: int
    job: str | None
    name: str
    session: int


def status(run: RunFolder, job: str) -> JobStatus:
    """The lock says whether the job is alive. Its report says how it is doing, if its heartbeat agrees."""
    was_alive = is_locked(run.lock(job))
    report = read_report(run.status(job))
    state, cause, pid = report.state, report.cause, 0
    if was_alive or is_locked(run.lock(job)):
        report = vouched(report, read_heartbeat(run.status(job)), time.time())
        state, cause, pid = report.state, report.cause, report.pid
        if state not in ("starting", "blocked", "failed"):
            state = "running" if pid else "starting"  # a launcher takes the lock before it writes a report
    elif state in ("starting", "running", "blocked"):
        state, cause = "failed", DIED
    launched_by = other_version(report.version) if pid else None
    return JobStatus(
        job, state, pid, cause, report.restarts, report.unread_bytes, report.notes, report.faults, launched_by
    )


def other_version(recorded: str | None) -> str | None:
    """None if a job has recorded this version. Only 0.1.0 recorded none."""
    return None if recorded == __version__ else recorded or "0.1.0"


def is_active(job: JobStatus) -> bool:
    return job.state in ("starting", "running", "blocked")


def is_alive(run: RunFolder, job: str) -> bool:
    return is_locked(run.lock(job))


def died_at_launch(run: RunFolder, job: str) -> bool:
    return read_report(run.status(job)).pid == 0


def sessions(run: RunFolder, jobs: list[JobSpec]) -> dict[int, str]:
    """The live jobs by their session, which every process of a job shares."""
    found = {}
    for job in jobs:
        deadline = time.monotonic() + GRACE_SECONDS
        while (
            (seen := status(run, job.name)).state == "starting"
            and not seen.pid
            and time.monotonic() < deadline
        ):
            time.sleep(0.02)
        with suppress(ProcessLookupError):
            if seen.pid:
                found[os.getsid(seen.pid)] = job.name
    return found


def launch(site: Site, orders: Orders) -> None:
    """Takes the job's lock and hands it over, so there is no moment at which it lives unseen."""
    import subprocess

    run, job = site.run.folder, orders.job
    lock = try_lock(run.lock(job.name))
    if lock is None:
        return
    try:
        write_heartbeat(run.status(job.name))
        write_atomically(run.spec(job.name), msgspec.json.encode(orders))
        write_report(run.status(job.name), JobReport("starting"))
        marks = {RUN_ID: site.run_id, RUN_FOLDER: str(run.path), JOB: job.name}
        arguments = [str(run.path), job.name, str(lock), f"{RUN_ID}={site.run_id}"]
        with run.log(job.name).open("ab") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", "lyftctl.engine.runtime", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd="/",
                env=MALLOC | os.environ | marks | {secrets.FOLDER_VARIABLE: str(secrets.folder())},
                pass_fds=[lock],
                start_new_session=True,
                check=False,
            )
    finally:
        os.close(lock)


def marked(site: Site) -> list[Marked]:
    """Every process on the machine that carries the run's mark, whatever the state says."""
    import psutil

    found = []
    for process in psutil.process_iter(["environ", "cmdline", "name"]):
        environment, words = process.info["environ"] or {}, process.info["cmdline"] or []
        if environment.get(RUN_ID) != site.run_id and f"{RUN_ID}={site.run_id}" not in words:
            continue
        folder = environment.get(RUN_FOLDER, str(site.run.folder.path))
        in_a_copy = folder != str(site.run.folder.path) and os.path.isdir(
            folder
        )  # of this state, with its own jobs
        if not in_a_copy and process.pid != os.getpid():
            with suppress(ProcessLookupError):
                name, session = process.info["name"] or "", os.getsid(process.pid)
                found.append(Marked(process.pid, environment.get(JOB), name, session))
    return found


def waits_for_a_disk(job: JobStatus) -> bool:
    """Whether its supervisor is on this machine, and is in such a wait just now."""
    return children.ON_DISK in children.thread_states(job.pid)


def stop(site: Site, jobs: Collection[str], strays_too: bool = False) -> None:
    """Returns once the jobs' locks are free. Work that outlasts the grace period is abandoned."""
    started, asked = time.monotonic(), set()
    while True:
        locked = [job for job in jobs if is_locked(site.run.folder.lock(job))]
        processes = (
            [it for it in marked(site) if strays_too or it.job in locked] if locked or strays_too else []
        )
        waited = time.monotonic() - started
        if not locked and not processes:
            break
        if waited > KILL_SECONDS:
            left = some([*locked, *(f"pid {it.pid}" for it in processes)])
            raise LyftError(
                f"could not stop {left}", "It may belong to another user, or wait on a dead disk."
            )
        for process in processes:
            if waited > GRACE_SECONDS or process.pid not in asked:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, signal.SIGKILL if waited > GRACE_SECONDS else signal.SIGTERM)
                    os.kill(process.pid, signal.SIGCONT)  # one that is stopped could not act on it
                asked.add(process.pid)
        time.sleep(0.03)
    for job in jobs:
        if status(site.run.folder, job).cause == DIED:
            mark_stopped(site.run.folder, job)


def mark_stopped(run: RunFolder, job: str) -> None:
    write_report(run.status(job), JobReport("stopped"))


def forget(run: RunFolder, job: str) -> None:
    for path in run.jobs.glob(f"{job}.*"):
        path.unlink()


def known_jobs(run: RunFolder) -> set[str]:
    """Every job that has been launched here and not forgotten."""
    return {path.stem for path in run.jobs.glob("*.lock")}
