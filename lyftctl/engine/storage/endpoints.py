"""The two ends of a job, as its committer sees them: sources of chunks and sinks for parcels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lyftctl.engine.pipeline.batch import Chunk, Parcel
from lyftctl.engine.storage.checkpoints import Checkpoints, Commit, Progress
from lyftctl.engine.storage.remote_checkpoints import RemoteCheckpoints
from lyftctl.engine.storage.run_folder import RunFolder
from lyftctl.model.manifest import JobSpec


@dataclass(frozen=True)
class Doomed:
    """Outputs that a destroy is about to remove for good, so that no input may count on them."""

    files: frozenset[str] = frozenset()
    """Their real paths."""
    runs: frozenset[str] = frozenset()
    """The ids of their runs, which the names of segments, objects and rotated files hold."""

    def includes(self, path: str) -> bool:
        return path in self.files or any(run in path.rpartition("/")[2] for run in self.runs)


@dataclass(frozen=True)
class Site:
    """Where a deployment lives, and how far it had got when this was made."""

    base: Path
    run: RunFolder
    run_id: str
    progress: Progress
    bucket: dict[str, Any] | None = field(default=None, kw_only=True)
    """Where the checkpoints are, if not in the run folder."""
    cluster_jobs: tuple[str, ...] = field(default=(), kw_only=True)
    """The name of every job that the run has, or ever had, on a cluster."""
    buried: bool = field(default=False, kw_only=True)
    """A destroy has finished with the run, so its signs are gone and its progress is the tombstone's."""
    doomed: Doomed = field(default=Doomed(), kw_only=True)

    def open_checkpoints(self) -> Checkpoints:
        if self.bucket is None:
            return Checkpoints.open(self.run.checkpoints)
        return RemoteCheckpoints(self.bucket, self.run_id)


@dataclass(frozen=True)
class JobContext(Site):
    job: JobSpec
    checkpoints: Checkpoints
    log: Callable[[str, str], None]
    """Takes a level and a text."""


@dataclass
class Backlog:
    unread: dict[str, int] = field(default_factory=dict)
    """Bytes by file, for every file that the input covers."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held_back: dict[str, int] = field(default_factory=dict)
    """Bytes by file that count as none in `unread`, since they are not to be read yet."""
    due: bool = False
    """The job has something to record, such as a gap, even if it has nothing to read."""
    passed_over: bool = False
    """What the files hold now will never be read, since the input starts at their end."""


@dataclass
class Holding:
    """What a look at an output found."""

    events: int
    lines: Callable[[], Iterator[bytes]] | None
    """Reads its events as JSON. None if it does not hold JSON."""
    faults: list[str] = field(default_factory=list)
    exact: bool = True
    """False where delivery is at least once, or others write too: extra lines are then no fault."""
    missing: int = 0
    """Events in files or segments that are gone, which no job has accounted for."""
    away: int = 0
    """What to add to the ledger's count of the events that were rotated out of verify's reach."""
    others: int = 0
    """Lines beside its events, in a file that others write to. They may be repeats."""


@dataclass
class Taken:
    """A chunk, and what becomes true once its results are written."""

    chunk: Chunk | None
    changes: Commit = field(default_factory=Commit)
    awaited: bool = False
    """A sender waits for its commit, which should therefore come soon."""


class Source(ABC):
    """Reads ahead of the checkpoint. A restart opens a new one from what was committed."""

    steady = True
    """It never has to wait for more, so reading it to the end first gives a stable order."""

    @abstractmethod
    def take(self, budget: int) -> Taken | None:
        """About `budget` bytes of whole records, or None if there are none now. Never waits."""

    @abstractmethod
    def exhausted(self) -> bool:
        """Asked after `take` gave None: whether it will never give more."""

    def tick(self) -> None:
        """Called at least five times a second, also while the job takes no input."""

    def descriptor(self) -> int | None:
        """One that is readable when `tick` has work to do."""
        return None

    def held_up(self, cause: str | None) -> None:
        """Told a few times a second why the job cannot go on, or with None that it can."""

    def committed(self, commit: Commit) -> None:
        """Told of each commit once it is durable."""

    def unread_bytes(self) -> int:
        return 0

    def notes(self) -> list[str]:
        """What status should say about it."""
        return []

    def faults(self) -> list[str]:
        """Input that cannot be read. The job delivers the rest, but is unhealthy or, if finite, fails."""
        return []

    def close(self) -> None: ...


class Sink(ABC):
    """Opening one recovers it: whatever was written after the last commit is undone."""

    def obstacle(self) -> str | None:
        """Why the job should take no more input for now."""
        return None

    @abstractmethod
    def write(self, parcel: Parcel) -> None: ...

    def sync(self, commit: Commit) -> None:
        """Make what was written durable, and note how much that is in the commit."""

    def committed(self) -> None:
        """Told of each commit once it is durable."""

    def idle(self) -> None:
        """Called about once a second while everything written is committed."""

    def close(self, commit: Commit) -> None:
        """Called only when everything written is committed. The commit is the job's last."""


class Nowhere(Sink):
    def write(self, parcel: Parcel) -> None:
        pass
