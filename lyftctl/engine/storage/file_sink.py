"""Appends to an output file: exactly once if the deployment owns it, else at least once."""

import os
from pathlib import Path

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage import output_file
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import identity, naming, opened, write_all
from lyftctl.engine.storage.endpoints import JobContext, Sink
from lyftctl.engine.storage.output_file import FILE, FileMark
from lyftctl.engine.storage.positions import first_line
from lyftctl.engine.storage.running_hash import RunningHash
from lyftctl.model.errors import JobBlocked
from lyftctl.model.ledger import ROTATED_AWAY, VANISHED
from lyftctl.model.text import plural


class FileSink(Sink):
    _mark: FileMark

    def __init__(self, context: JobContext, step: str, name: str, may_share: bool, json: bool) -> None:
        self._context, self._step, self._name = context, step, name
        self._path = context.base / name
        self._may_share, self._json = may_share, json
        self._unsynced = False
        self._open(context.progress.mark(DEPLOYMENT, FILE + name, FileMark))

    def write(self, parcel: Parcel) -> None:
        if not self._unsynced:
            self.idle()
        with naming(self._path), crash_points("file-write"):
            write_all(self._descriptor, parcel.data)
        self._hash.update(parcel.data)
        first = self._mark.first_line or first_line(parcel.data)
        self._mark = replace(self._mark, events=self._mark.events + parcel.count, first_line=first)
        self._unsynced = True

    def sync(self, commit: Commit) -> None:
        if not self._unsynced:
            return
        with naming(self._path), crash_points("file-sync"):
            os.fdatasync(self._descriptor)
        if os.fstat(self._descriptor).st_size <= self._hash.length - self._mark.length < self._hash.length:
            self._keep_what_is_left(commit)
        self._mark = replace(
            self._mark, length=self._hash.length, chain=self._hash.chain, digest=self._hash.value
        )
        commit.marks[DEPLOYMENT, FILE + self._name] = self._mark
        self._unsynced = False

    def idle(self) -> None:
        """Notice that something else has rotated or changed the file."""
        size, owned = os.fstat(self._descriptor).st_size, self._mark.shared_from is None
        resized = size != self._mark.length if owned else size < self._mark.length
        if resized or identity(self._path) != self._mark.identity:
            os.close(self._descriptor)
            self._open(replace(self._mark, writing=False))

    def close(self, commit: Commit) -> None:
        os.close(self._descriptor)
        commit.marks[DEPLOYMENT, FILE + self._name] = replace(self._mark, writing=False)

    def _open(self, saved: FileMark | None) -> None:
        commit = Commit()
        mark = (self._recover(saved, commit) if saved else None) or self._begin()
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND)
        self._hash = RunningHash.resume(self._descriptor, mark.length, mark.chain)
        if mark.shared_from is not None:
            self._end_last_line()
        elif (self._hash.value, os.fstat(self._descriptor).st_size) != (mark.digest, mark.length):
            os.close(self._descriptor)
            raise JobBlocked(f"{self._name} was changed by something else; restore it, or rename it to go on")
        json = self._json and (mark.json or not mark.events)
        self._mark = replace(mark, identity=identity(self._descriptor), writing=True, json=json)
        commit.marks[DEPLOYMENT, FILE + self._name] = self._mark
        self._context.checkpoints.commit(commit)

    def _recover(self, mark: FileMark, commit: Commit) -> FileMark | None:
        """Cut back uncommitted work. Returns the mark if the file is still the one to write to."""
        found = output_file.locate(self._path, mark)
        if found is None:
            self._let_go(mark, VANISHED, "is gone", commit)
            return None
        size = found.stat().st_size
        if mark.shared_from is None and mark.writing and size > mark.length:
            _cut_back(found, mark)
        if found != self._path:
            self._let_go(mark, ROTATED_AWAY, f"was renamed to {found.name}", commit)
            return None
        if size < mark.length and (size == 0 or mark.shared_from is not None):
            self._let_go(mark, ROTATED_AWAY, "was emptied", commit)
            return FileMark(mark.identity) if mark.shared_from is None else None
        return mark

    def _let_go(self, mark: FileMark, counter: str, what: str, commit: Commit) -> None:
        commit.counts[self._step, counter] += mark.events
        self._may_share = mark.shared_from is not None
        held = plural(mark.events, "event")
        self._context.log("warning", f"{self._name} {what}; verify can no longer check its {held}")

    def _begin(self) -> FileMark:
        if self._may_share and (existing := identity(self._path)):
            size = self._path.stat().st_size
            return FileMark(existing, length=size, shared_from=size)
        with crash_points("file-create"):
            return output_file.create(self._path)

    def _end_last_line(self) -> None:
        size = os.fstat(self._descriptor).st_size
        if size and os.pread(self._descriptor, 1, size - 1) != b"\n":
            write_all(self._descriptor, b"\n")

    def _keep_what_is_left(self, commit: Commit) -> None:
        """The file was emptied between two writes, as copytruncate does. What it lost is in the copy."""
        left = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        events = min(left.count(b"\n"), self._mark.events)
        self._let_go(
            replace(self._mark, events=self._mark.events - events), ROTATED_AWAY, "was emptied", commit
        )
        self._hash = RunningHash()
        self._hash.update(left)
        self._mark = replace(
            self._mark,
            events=events,
            first_line=first_line(left) if left else None,
            shared_from=None if self._mark.shared_from is None else 0,
        )


def _cut_back(path: Path, mark: FileMark) -> None:
    with opened(path, os.O_RDWR) as descriptor, crash_points("file-cut"):
        if RunningHash.resume(descriptor, mark.length, mark.chain).value == mark.digest:
            os.ftruncate(descriptor, mark.length)
            os.fsync(descriptor)
