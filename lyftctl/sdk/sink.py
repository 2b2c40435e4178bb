"""An output or a queue that the committer writes to, exactly once: write, sync, commit, publish."""

from abc import ABC, abstractmethod

from lyftctl.sdk.batch import Payload
from lyftctl.sdk.progress import Commit


class Sink(ABC):
    """Opening one recovers it: whatever was written after the last commit is undone."""

    def obstacle(self) -> str | None:
        """Why the job should take no more input for now."""
        return None

    @abstractmethod
    def write(self, payload: Payload) -> None: ...

    def sync(self, commit: Commit) -> None:
        """Make what was written durable, and note how much that is in the commit."""

    def committed(self) -> None:
        """Told of each commit once it is durable."""

    def idle(self) -> None:
        """Called about once a second while everything written is committed."""

    def close(self, commit: Commit) -> None:
        """Called only when everything written is committed. The commit is the job's last."""


class Nowhere(Sink):
    def write(self, payload: Payload) -> None:
        pass
