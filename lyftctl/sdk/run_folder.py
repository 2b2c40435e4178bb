"""The names of the files that one deployment keeps inside the state folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints.db"

    @property
    def receipts(self) -> Path:
        return self.path / "receipts"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    def spec(self, job: str) -> Path:
        return self.jobs / f"{job}.json"

    def lock(self, job: str) -> Path:
        return self.jobs / f"{job}.lock"

    def status(self, job: str) -> Path:
        return self.jobs / f"{job}.status"

    def log(self, job: str) -> Path:
        return self.jobs / f"{job}.log"
