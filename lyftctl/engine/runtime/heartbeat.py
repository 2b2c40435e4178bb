"""Signs of life: a committer gives them to its supervisor, and the supervisor to the commands."""

import mmap
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lyftctl.engine.runtime.job_files import JobReport
from lyftctl.engine.runtime.traffic import outgoing_traffic
from lyftctl.model import limits
from lyftctl.sdk.system import children
from lyftctl.sdk.system.disk import opened

HEARTBEAT_BYTES = 256
NO_ANSWER = "its supervisor does not answer; it may be stopped, or stuck on the state's disk"
_TURNS, _COMMIT_THREAD = range(2)


class Heartbeat(Struct, frozen=True):
    """What the supervisor writes once a second, beside the job's report."""

    time: float
    """When it was written, by the wall clock of the job's machine."""
    trouble: str | None = None
    """What is wrong with the committer, if it is in no state to write a report."""


def write_heartbeat(report_path: Path, trouble: str | None = None) -> None:
    """Writes in place and at a fixed size, so that it needs no room on the disk."""
    data = msgspec.json.encode(Heartbeat(time.time(), trouble)).ljust(HEARTBEAT_BYTES)
    with suppress(OSError), opened(report_path.with_suffix(".heartbeat"), os.O_WRONLY | os.O_CREAT) as file:
        os.pwrite(file, data, 0)


def read_heartbeat(report_path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return report_path.with_suffix(".heartbeat").read_bytes()
    return None


def vouched(report: JobReport, heartbeat: bytes | None, now: float) -> JobReport:
    """The report of a live job, overruled if its heartbeat is old or tells of trouble.

    `now` is the time on the job's machine. A job that version 0.1.0 started has no heartbeat.
    """
    if heartbeat is None or report.state == "failed":
        return report
    try:
        last = msgspec.json.decode(heartbeat, type=Heartbeat)
    except msgspec.DecodeError:  # caught in the middle of a write, which is a sign of life too
        return report
    cause = NO_ANSWER if now - last.time > limits.SILENT_SECONDS + limits.WATCH_SECONDS else last.trouble
    return replace(report, state="blocked", cause=cause) if cause else report


class Vitals:
    """Memory in which a committer shows its supervisor that it is making progress."""

    def __init__(self) -> None:
        self._cells = memoryview(mmap.mmap(-1, 16)).cast("q")

    @property
    def commit_thread(self) -> int:
        """The id of the thread that is making a commit, or 0."""
        return self._cells[_COMMIT_THREAD]

    @property
    def turns(self) -> int:
        return self._cells[_TURNS]

    def turn(self) -> None:
        """Counts a turn of the main loop, except during a commit, which may be stuck all the while."""
        if not self.commit_thread:
            self._cells[_TURNS] += 1

    @contextmanager
    def committing(self) -> Iterator[None]:
        self._cells[_COMMIT_THREAD] = threading.get_native_id()
        try:
            yield
        finally:
            self._cells[_COMMIT_THREAD] = 0
            self.turn()


class Watchdog:
    """Tells a committer at work from one that is stopped or hung.

    Work turns the main loop, or moves bytes, as checksumming, decompressing and uploading do. Silence is
    counted in looks, not by the clock, so a pause of the whole job or machine adds next to nothing.
    """

    def __init__(self, pid: int, vitals: Vitals, patience: float) -> None:
        """`patience` is how many seconds a committer that is not stopped may be silent, and yet live."""
        self._pid, self._vitals, self._patience = pid, vitals, patience
        self._turns, self._bytes, self._traffic, self._silence = 0, 0, 0, 0.0
        self.trouble: str | None = None
        self.hopeless = False
        """Whether the committer should be killed and replaced."""
        self.stopped = False

    def look(self) -> None:
        """Updates `trouble`, `hopeless` and `stopped`. Call it every WATCH_SECONDS."""
        self._silence = 0 if self._has_moved() else self._silence + limits.WATCH_SECONDS
        self.trouble, self.hopeless = None, False
        if self._silence < limits.SILENT_SECONDS:
            return
        states = children.thread_states(self._pid)
        self.stopped = bool(states & children.STOPPED)
        if self.stopped:
            self.trouble = "the committer is stopped"
            self.hopeless = self._silence >= limits.SILENT_SECONDS + 2 * limits.WATCH_SECONDS
        elif children.ON_DISK in states:  # its successor would wait for the same disk
            self.trouble = "the committer is waiting for a disk"
        else:
            doing = " with a commit" if self._vitals.commit_thread else ""
            self.trouble = f"the committer is making no progress{doing}"
            self.hopeless = self._silence >= self._patience

    def _has_moved(self) -> bool:
        before = self._turns, self._bytes
        self._turns = self._vitals.turns
        self._bytes = children.bytes_moved(self._pid, self._vitals.commit_thread or self._pid)
        if before != (self._turns, self._bytes):
            return True
        if children.ON_DISK in children.thread_states(self._pid):  # any traffic is another thread's
            return False
        earlier, self._traffic = self._traffic, outgoing_traffic(self._pid)
        return earlier != self._traffic
