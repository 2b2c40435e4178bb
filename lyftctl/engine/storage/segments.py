"""A store: a folder of immutable segments, each staged, named in the checkpoint, then published."""

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64

from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Checkpoints, Commit, Progress
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import naming, sync_folder, write_all
from lyftctl.engine.storage.endpoints import JobContext, Sink, Site
from lyftctl.engine.storage.segment_signs import Signer
from lyftctl.model.limits import MIB
from lyftctl.model.text import size

STAGED = "staged:"
"""Followed by a job's name: the staged and the final name of its latest segment."""
STORED = "stored:"
"""Followed by its path, the counter of the events that were put in a store."""
NEWEST = "newest:"
"""Followed by a store's path, a colon and a job's name: the time in the name of its latest segment."""
NAME = re.compile(r"(?P<run>\w+)-(?P<tick>\d{20})-(?P<events>\d+)-(?P<digest>[0-9a-f]{16})\.(?:jsonl|seg)")
"""The name says what a segment should hold, so the checkpoint need not list them."""


@dataclass(frozen=True)
class Segment:
    path: Path
    events: int
    digest: str
    tick: int

    def is_intact(self) -> bool:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, xxh3_64).hexdigest() == self.digest


def own_files(folder: Path, run_id: str) -> list[Path]:
    """Everything in the folder that this run wrote, published or not."""
    with suppress(FileNotFoundError, NotADirectoryError):
        names = os.listdir(folder)
        return [folder / name for name in sorted(names) if name.lstrip(".").startswith(f"{run_id}-")]
    return []


def published(folder: Path, run_id: str, progress: Progress | None = None) -> list[Segment]:
    """Oldest first. Given the progress, also those that a crash left committed but not yet renamed."""
    marks = (progress.marks(step, STAGED, tuple[str, str]) for step in progress.saved) if progress else ()
    final = dict(names for by_job in marks for names in by_job.values())
    named = sorted((final.get(path.name, path.name), path) for path in own_files(folder, run_id))
    matches = ((path, NAME.fullmatch(name)) for name, path in named)
    return [Segment(path, int(it["events"]), it["digest"], int(it["tick"])) for path, it in matches if it]


def unknown_events(site: Site, name: str) -> int:
    """How many more events a store's segments hold than the progress has put there."""
    held = sum(it.events for it in published(site.base / name, site.run_id, site.progress))
    return max(0, held - site.progress.count(DEPLOYMENT, STORED + name))


class SegmentSink(Sink):
    """Publishes a segment at each commit."""

    def __init__(self, context: JobContext, step: str, name: str, suffix: str, mode: int = 0o666) -> None:
        self.step, self.name, self.folder = step, name, context.base / name
        self.run_id, self._suffix, self._mode = context.run_id, suffix, mode
        self._key = (step, STAGED + context.job.name)
        self._ending = f".{context.job.name}.staged"
        self._descriptor: int | None = None
        self._tick = 0
        self._ready: tuple[str, str] | None = None
        self._signer, self._unsigned = Signer(context, name), 0
        self._recover(context.checkpoints)
        self._signer.sign()

    def _recover(self, checkpoints: Checkpoints) -> None:
        """In this order, a copy of the job that has been replaced cannot touch its successor's work."""
        found = own_files(self.folder, self.run_id)
        checkpoints.confirm()
        ready = checkpoints.mark(*self._key, tuple[str, str])
        if ready and self.folder / ready[0] in found:
            self._ready = ready
            self._tick = int(ready[1].split("-")[1])
            with suppress(FileNotFoundError):  # an earlier copy got there first
                self.committed()
        for path in found:
            if path.name.endswith(self._ending):
                path.unlink(missing_ok=True)
            elif NAME.fullmatch(path.name):  # keep the order even if the clock goes back
                self._tick = max(self._tick, int(path.name.split("-")[1]))

    def obstacle(self) -> str | None:
        disk = os.statvfs(self.folder)
        free = disk.f_bavail * disk.f_frsize
        if free < min(8 * MIB, disk.f_blocks * disk.f_frsize // 8):
            return f"step {self.step}: no space for {self.name}: its disk has {size(free)} left"
        return None

    def write(self, parcel: Parcel) -> None:
        self.append(parcel.data, parcel.count)

    def append(self, data: bytes, events: int) -> None:
        if self._descriptor is None:
            self._tick = max(self._tick + 1, time.time_ns())
            self._staged = self.folder / f".{self.run_id}-{self._tick:020}{self._ending}"
            self._descriptor = os.open(self._staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._mode)
            self._events, self._hash = 0, xxh3_64()
        with naming(self.folder), crash_points("segment-write"):
            write_all(self._descriptor, data)
        self._events += events
        self._hash.update(data)

    def sync(self, commit: Commit) -> None:
        if self._descriptor is None:
            return
        with naming(self.folder), crash_points("segment-sync"):
            os.fdatasync(self._descriptor)
            sync_folder(self.folder)
        os.close(self._descriptor)
        self._descriptor = None
        final = f"{self.run_id}-{self._tick:020}-{self._events}-{self._hash.hexdigest()}{self._suffix}"
        commit.marks[self._key] = self._ready = (self._staged.name, final)
        self._signer.count(commit, self._events)
        self._unsigned = self._events

    def committed(self) -> None:
        ready, self._ready = self._ready, None
        if ready:
            with crash_points("segment-publish"):
                os.rename(self.folder / ready[0], self.folder / ready[1])
            sync_folder(self.folder)
            self._signer.sign(self._unsigned)

    def close(self, commit: Commit) -> None:
        commit.marks[self._key] = None
