"""Appends to an output file: exactly once if the deployment owns it, else at least once."""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage import output_copies, output_file, rotation
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import identity, naming, opened, sync_folder, write_all
from lyftctl.engine.storage.endpoints import JobContext, Sink
from lyftctl.engine.storage.output_file import FILE, FileMark
from lyftctl.engine.storage.positions import first_line
from lyftctl.engine.storage.rotation import ROTATED, Move, Tally
from lyftctl.engine.storage.running_hash import RunningHash
from lyftctl.model.errors import JobBlocked
from lyftctl.model.ledger import ROTATED_AWAY, VANISHED
from lyftctl.model.text import plural


class FileSink(Sink):
    """Holds events back until the commit, so that the file has uncommitted bytes only for a moment."""

    _mark: FileMark
    _descriptor: int

    def __init__(
        self,
        context: JobContext,
        step: str,
        name: str,
        may_share: bool,
        json: bool,
        every: float | None = None,
        size: int | None = None,
    ) -> None:
        self._context, self._step, self._name = context, step, name
        self._path, self._key = context.base / name, (DEPLOYMENT, FILE + name)
        self._may_share, self._json, self._every, self._size = may_share, json, every, size
        self._waiting: list[Parcel] = []
        self._copies = output_copies.CopyWatch(self._path)
        self._tally = rotation.tally_of(context, name)
        self.committed()
        for path in rotation.staged(self._path, context.run_id):
            path.unlink()
        self._open(context.progress.mark(*self._key, FileMark))

    def write(self, parcel: Parcel) -> None:
        if parcel.data:
            self._waiting.append(parcel)

    def sync(self, commit: Commit) -> None:
        parcels, self._waiting = self._waiting, []
        if not parcels and not self._is_old():
            return
        self._notice_changes()
        first, *later = self._divide(parcels)
        if first:
            self._append_live(first)
        if later:
            self._rotate(later)
            commit.marks[DEPLOYMENT, ROTATED + self._name] = self._tally
        commit.marks[self._key] = self._mark

    def committed(self) -> None:
        if self._tally.moves:
            rotation.finish(self._path, self._tally.moves)
            self._tally = replace(self._tally, moves=[])

    def idle(self) -> None:
        self._notice_changes()
        if self._is_old():
            self.sync(commit := Commit())
            with crash_points("rotate-commit"):
                self._context.checkpoints.commit(commit)
            self.committed()

    def close(self, commit: Commit) -> None:
        os.close(self._descriptor)
        commit.marks[self._key] = replace(self._mark, writing=False)

    def _is_old(self) -> bool:
        mark = self._mark
        if not self._every or not mark.events or mark.shared_from is not None:
            return False
        return time.time() - mark.begun >= self._every

    def _divide(self, parcels: list[Parcel]) -> list[list[Parcel]]:
        """A share for the live file, and one for each file that is to follow it."""
        old = self._is_old()
        shares = [parcels]
        if self._size and self._mark.shared_from is None:
            shares = rotation.divide(parcels, 0 if old else self._mark.length, self._size)
        return [[], *shares] if old else shares

    def _append_live(self, parcels: list[Parcel]) -> None:
        before, owned = self._mark.length, self._mark.shared_from is None
        self._wait_for_copy(self._mark)
        try:
            self._append(parcels)
        except OSError:
            with suppress(OSError):  # leave no torn line for as long as the disk is full
                if owned and os.fstat(self._descriptor).st_size > before:
                    os.ftruncate(self._descriptor, before)
            raise
        self._check_undisturbed(before)
        self._flush()

    def _check_undisturbed(self, before: int) -> None:
        """A compressor or a copy may have missed the bytes just written, and then they must not count."""
        copied = self._copies.copy_under_way(self._mark)
        emptied = os.fstat(self._descriptor).st_size <= self._mark.length - before < self._mark.length
        if emptied and self._mark.shared_from is None:
            os.ftruncate(self._descriptor, 0)
        if copied or emptied or identity(self._path) != self._mark.identity:
            raise JobBlocked(f"{self._name} was rotated during a write, which will be made again")

    def _wait_for_copy(self, mark: FileMark) -> None:
        copy = self._copies.copy_under_way(mark)
        if copy and identity(copy) != mark.identity:
            raise JobBlocked(f"waiting while {self._name} is copied to {copy.name}")

    def _append(self, parcels: list[Parcel]) -> None:
        with naming(self._path), crash_points("file-write"):
            for parcel in parcels:
                write_all(self._descriptor, parcel.data)
        for parcel in parcels:
            self._hash.update(parcel.data)
        mark = self._mark
        if parcels and not mark.events:
            mark = replace(mark, first_line=first_line(parcels[0].data), begun=time.time())
        self._mark = replace(
            mark,
            events=mark.events + sum(parcel.count for parcel in parcels),
            length=self._hash.length,
            chain=self._hash.chain,
            digest=self._hash.value,
            modified=os.fstat(self._descriptor).st_mtime_ns,
        )

    def _flush(self) -> None:
        with naming(self._path), crash_points("file-sync"):
            os.fdatasync(self._descriptor)

    def _rotate(self, shares: list[list[Parcel]]) -> None:
        """Stage a file for each share. Nothing is renamed until the commit has named every move."""
        tally, place, moves = self._tally, self._path, []
        mode = os.fstat(self._descriptor).st_mode & 0o777
        for share in shares:
            full = self._mark
            tally = Tally(tally.files + 1, tally.events + full.events, tally.json and full.json)
            name = rotation.rotated_name(self._path, self._context.run_id, tally.files, full)
            moves.append(Move(place.name, name, full.identity))
            place = rotation.staged_path(self._path, self._context.run_id, tally.files)
            self._stage(place, mode, share)
        sync_folder(self._path.parent)
        self._tally = replace(tally, moves=[*moves, Move(place.name, self._path.name, self._mark.identity)])

    def _stage(self, place: Path, mode: int, share: list[Parcel]) -> None:
        os.close(self._descriptor)
        with crash_points("rotate-stage"):
            self._descriptor = os.open(place, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, mode)
        os.fchmod(self._descriptor, mode)
        made = identity(self._descriptor)
        assert made is not None
        self._mark, self._hash = FileMark(made, writing=True, json=self._json), RunningHash()
        self._append(share)
        self._flush()

    def _notice_changes(self) -> None:
        """Something else may have rotated or changed the file."""
        size, owned = os.fstat(self._descriptor).st_size, self._mark.shared_from is None
        resized = size != self._mark.length if owned else size < self._mark.length
        if resized or identity(self._path) != self._mark.identity:
            os.close(self._descriptor)
            self._open(replace(self._mark, writing=False))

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
        commit.marks[self._key] = self._mark
        with crash_points("file-open-commit"):
            self._context.checkpoints.commit(commit)

    def _recover(self, mark: FileMark, commit: Commit) -> FileMark | None:
        """Cut back uncommitted work. Returns the mark if the file is still the one to write to."""
        found = output_file.locate(self._path, mark)
        if found is None:
            copied = self._recover_copy(mark)
            counter, what = (ROTATED_AWAY, "was rotated") if copied else (VANISHED, "is gone")
            self._let_go(mark, counter, what, commit)
            return None
        size = found.stat().st_size
        if mark.may_hold_more and size > mark.length:
            self._wait_for_copy(mark)
            _cut_back(found, mark)
        if found != self._path:
            if mark.may_hold_more and output_copies.is_being_compressed(found):
                raise JobBlocked(f"waiting until {found.name} is compressed, to check what it holds")
            self._let_go(mark, ROTATED_AWAY, f"was renamed to {found.name}", commit)
            return None
        if size < mark.length and (size == 0 or mark.shared_from is not None):
            self._recover_copy(mark)
            self._let_go(mark, ROTATED_AWAY, "was emptied", commit)
            return FileMark(mark.identity) if mark.shared_from is None else None
        return mark

    def _recover_copy(self, mark: FileMark) -> bool:
        """Returns whether there is one."""
        copies = output_copies.find(self._path, mark) if mark.events else []
        if mark.may_hold_more:
            output_copies.cut_back(copies, mark)
        return bool(copies)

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
            with naming(self._path):
                write_all(self._descriptor, b"\n")


def _cut_back(path: Path, mark: FileMark) -> None:
    with opened(path, os.O_RDWR) as descriptor, crash_points("file-cut"):
        if RunningHash.resume(descriptor, mark.length, mark.chain).value == mark.digest:
            os.ftruncate(descriptor, mark.length)
            os.fsync(descriptor)
