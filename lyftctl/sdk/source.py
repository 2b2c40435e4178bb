"""Where a job's records come from, as its committer sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from lyftctl.sdk.batch import Chunk
from lyftctl.sdk.progress import Commit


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
