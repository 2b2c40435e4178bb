"""How a job and the commands talk without meeting: its orders, its report and its log."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from lyftctl.engine.storage.checkpoints import Checkpoints
from lyftctl.engine.storage.disk import opened
from lyftctl.engine.storage.endpoints import JobContext
from lyftctl.engine.storage.run_folder import RunFolder
from lyftctl.model.limits import MIB
from lyftctl.model.manifest import JobSpec
from lyftctl.model.results import JobState, LogEntry
from lyftctl.model.text import now

REPORT_BYTES = 16384
LOG_BYTES = 2 * MIB


class Orders(Struct, frozen=True):
    run_id: str
    base: str
    job: JobSpec


class Report(Struct, frozen=True):
    state: JobState = "stopped"
    pid: int = 0
    cause: str | None = None
    restarts: int = 0
    unread_bytes: int = 0
    notes: list[str] = []


def write_report(path: Path, report: Report) -> None:
    """In place and at a fixed size, so that a job can still say that its disk is full."""
    notes = [note[:200] for note in report.notes[:8]]
    short = msgspec.structs.replace(report, cause=report.cause and report.cause[:1000], notes=notes)
    data = msgspec.json.encode(short)
    with opened(path, os.O_WRONLY | os.O_CREAT) as descriptor:
        os.pwrite(descriptor, data.ljust(REPORT_BYTES), 0)


def read_report(path: Path) -> Report:
    for _ in range(5):
        try:
            return msgspec.json.decode(path.read_bytes(), type=Report)
        except FileNotFoundError:
            break
        except msgspec.DecodeError:  # caught in the middle of a write
            time.sleep(0.002)
    return Report()


class JobLog:
    """JSON Lines in two files: when the newer is full it replaces the older."""

    def __init__(self, path: Path) -> None:
        self._path, self._older, self._job = path, path.with_suffix(".log.1"), path.stem
        self._read_to = (0, 0)

    def write(self, level: str, text: str) -> None:
        line = msgspec.json.encode({"time": now(), "job": self._job, "level": level, "text": text})
        with suppress(OSError):  # a full disk must not hide the error that is being logged
            with self._path.open("ab") as file:
                file.write(line + b"\n")
                full = file.tell() > LOG_BYTES
            if full:
                self._path.replace(self._older)

    def skip_to_end(self) -> None:
        for path in (self._older, self._path):
            with suppress(FileNotFoundError):
                stat = path.stat()
                self._read_to = (stat.st_ino, stat.st_size)

    def read_new(self) -> Iterator[LogEntry]:
        """The entries that this object has not given yet."""
        files = []
        for path in (self._path, self._older):
            with suppress(FileNotFoundError), path.open("rb") as file:
                inode = os.fstat(file.fileno()).st_ino
                start = self._read_to[1] if inode == self._read_to[0] else 0
                file.seek(start)
                files.append((inode, start, file.read()))
                if inode == self._read_to[0]:
                    break
        for inode, start, data in reversed(files):
            whole = data[: data.rfind(b"\n") + 1]
            self._read_to = (inode, start + len(whole))
            yield from map(self._entry, whole.splitlines())

    def _entry(self, line: bytes) -> LogEntry:
        try:
            return msgspec.json.decode(line, type=LogEntry)
        except ValueError:  # the job's stderr goes here too
            return LogEntry("", self._job, "error", line.decode(errors="replace"))


@contextmanager
def job_context(run: RunFolder, orders: Orders) -> Iterator[JobContext]:
    log = JobLog(run.log(orders.job.name)).write
    with Checkpoints.open(run.checkpoints) as checkpoints:
        yield JobContext(
            Path(orders.base), run, orders.run_id, checkpoints.read(), orders.job, checkpoints, log
        )
