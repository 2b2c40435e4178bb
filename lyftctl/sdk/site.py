"""What a component is told of the deployment that it works for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lyftctl.model.manifest import JobSpec
from lyftctl.sdk.progress import CheckpointStore, Progress
from lyftctl.sdk.run_folder import RunFolder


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


@dataclass(frozen=True)
class JobContext(Site):
    job: JobSpec
    checkpoints: CheckpointStore
    log: Callable[[str, str], None]
    """Takes a level and a text."""
