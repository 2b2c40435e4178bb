"""Appends to an output file: exactly once if the deployment owns it, else at least once."""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from lyftctl.codecs.positions import WINDOW, first_line
from lyftctl.connectors.files.writing import copies as output_copies
from lyftctl.connectors.files.writing import output_file, rotation, signs
from lyftctl.connectors.files.writing.copies import DEPARTED, MOST_DEPARTED, OLD_FOLDER
from lyftctl.connectors.files.writing.output_file import FILE, GONE, FileMark
from lyftctl.connectors.files.writing.pending_write import PendingWrite
from lyftctl.connectors.files.writing.rotation import ROTATED, Move, Tally
from lyftctl.connectors.files.writing.running_hash import RunningHash
from lyftctl.connectors.files.writing.signs import Standing
from lyftctl.model.errors import JobBlocked, describe
from lyftctl.model.ledger import ROTATED_AWAY, VANISHED
from lyftctl.model.text import plural
from lyftctl.sdk.batch import Payload
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.run_store import Owner
from lyftctl.sdk.signs import SIGNED, OlderState
from lyftctl.sdk.sink import Sink
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.system.crash_points import crash_points
from lyftctl.sdk.system.disk import identity, naming, opened, sync_folder, write_all

UNSYNCED_SECONDS = 1
"""After a commit the sign is synced with the next write's, or by itself if none comes for this long."""
ENDING = 512
"""How many of a shared file's last committed bytes are checked at each write."""


class FileSink(Sink):
    """Holds events back until the commit, so that the file has uncommitted bytes only for a moment."""

    _mark: FileMark
    _descriptor: int
    _ending: bytes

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
        self._json, self._every, self._size = json, every, size
        self._waiting: list[Payload] = []
        self._copies = output_copies.CopyWatch(self._path)
        self._sign = signs.sign_of(self._path)
        self._departed = context.progress.mark(DEPLOYMENT, DEPARTED + name, list[FileMark]) or []
        self._old_folder = output_copies.old_folder(context, name)
        self._unsynced_since: float | None = None
        known = Standing.of(context, name)
        self._events, self._gone, self._tally = known.events, known.gone, known.tally
        self._shared = known.mark.shared_from is not None if known.mark else may_share
        self._signed = None if self._shared else self._check_sign(known)
        """What the sign says. Without one, nothing shows that it is safe to cut a line."""
        self._finish_rotation()
        for path in rotation.staged(self._path, context.run_id):
            path.unlink()
        self._open(known.mark)

    def _check_sign(self, known: Standing) -> Standing | None:
        """Raises unless the file is this state's, and the state knows of every commit to it."""
        context, name = self._context, self._name
        signs.refuse_if_claimed(context, name, made=known.mark is not None)
        if found := signs.newer(context, name, at_rest=True):
            if not self._sign.owner():  # so that commands can see it while the job is up
                self._sign.write(found, context.owner)
            raise OlderState(name, found.events - known.events, self._other_cause(known, found))
        return signs.signed(context, name)

    def _other_cause(self, known: Standing, found: Standing) -> str:
        """Lines that no sign has counted need not be events at all."""
        sign = signs.signed(self._context, self._name)
        if not sign or not known.mark or sign.events > known.events or found.tally != known.tally:
            return ""
        return (
            " If another program added those lines, stop it and move them out of the file: "
            f"they follow byte {known.mark.length}."
        )

    def write(self, payload: Payload) -> None:
        if payload.data:
            self._waiting.append(payload)

    def sync(self, commit: Commit) -> None:
        payloads, self._waiting = self._waiting, []
        if not payloads and not self._is_old():
            self._sync_sign(after=UNSYNCED_SECONDS)
            return
        self._notice_changes()
        first, *later = self._divide(payloads)
        if first:
            self._append_live(first)
        if later:
            self._rotate(later)
            commit.marks[DEPLOYMENT, ROTATED + self._name] = self._tally
        commit.marks[self._key] = self._mark
        commit.counts[DEPLOYMENT, SIGNED + self._name] += (events := sum(it.count for it in payloads))
        self._events += events

    def committed(self) -> None:
        self._finish_rotation()
        self._sign_as(self._mark, synced=False)

    def _sign_as(
        self,
        mark: FileMark,
        owner: Owner | None = None,
        pending: PendingWrite | None = None,
        synced: bool = True,
    ) -> None:
        standing = Standing(self._events, self._gone, mark, self._tally)
        if not self._shared and (owner or pending or standing != self._signed):
            owner = owner if self._sign.path.exists() else self._context.owner
            self._sign.write(standing, owner, pending, synced)
            self._signed = standing
            self._unsynced_since = None if synced else self._unsynced_since or time.monotonic()

    def _sync_sign(self, after: float = 0) -> None:
        if self._unsynced_since and time.monotonic() - self._unsynced_since >= after:
            self._sign.sync()
            self._unsynced_since = None

    def _finish_rotation(self) -> None:
        if self._tally.moves:
            rotation.finish(self._path, self._tally.moves)
            self._tally = replace(self._tally, moves=[])

    def idle(self) -> None:
        self._sync_sign(after=UNSYNCED_SECONDS)
        self._notice_changes()
        if self._is_old():
            self.sync(commit := Commit())
            with crash_points("rotate-commit"):
                self._context.checkpoints.commit(commit)
            self.committed()

    def close(self, commit: Commit) -> None:
        self._sync_sign()
        self._follow()
        os.close(self._descriptor)
        commit.marks[self._key] = replace(self._mark, writing=False)

    def _is_old(self) -> bool:
        mark = self._mark
        if not self._every or not mark.events or mark.shared_from is not None:
            return False
        return time.time() - mark.begun >= self._every

    def _divide(self, payloads: list[Payload]) -> list[list[Payload]]:
        """A share for the live file, and one for each file that is to follow it."""
        old = self._is_old()
        shares = [payloads]
        if self._size and self._mark.shared_from is None:
            shares = rotation.divide(payloads, 0 if old else self._mark.length, self._size)
        return [[], *shares] if old else shares

    def _append_live(self, payloads: list[Payload]) -> None:
        before, parts = self._mark.length, [payload.data for payload in payloads]
        self._wait_for_copy(self._mark)
        if not self._shared:
            self._announce(parts)
        try:
            self._append(payloads)
        except OSError:
            with suppress(OSError):  # leave no torn line for as long as the disk is full
                self._take_back(parts, before)
            raise
        self._check_undisturbed(parts, before)
        self._flush()

    def _announce(self, parts: list[bytes]) -> None:
        """Recovery cuts nothing but the write that the sign tells of."""
        mark = self._mark
        if not mark.length:  # should we be killed now, this is all that tells a copy of the file
            now = os.fstat(self._descriptor).st_mtime_ns
            mark = replace(mark, first_line=first_line(parts[0]), modified=now)
        self._sign_as(mark, pending=PendingWrite.of(mark, parts))

    def _take_back(self, parts: list[bytes], start: int) -> None:
        """Cut the file at `start`, if all that follows is from these parts."""
        data = b"".join(parts)
        if not self._shared and (found := os.pread(self._descriptor, len(data) + 1, start)) and found in data:
            os.ftruncate(self._descriptor, start)

    def _check_undisturbed(self, parts: list[bytes], before: int) -> None:
        """A compressor or a copy may have missed the bytes just written, and then they must not count."""
        size, expected = os.fstat(self._descriptor).st_size, before + sum(map(len, parts))
        emptied = size < expected or self._is_refilled(before)
        if emptied:
            self._take_back(parts, 0)
        if emptied or identity(self._path) != self._mark.identity or self._copies.copy_under_way(self._mark):
            self._follow()
            raise JobBlocked(f"{self._name} was rotated during a write, which will be made again")
        if self._shared:
            self._ending = self._ending_at(self._mark.length)
        elif size > expected:
            raise JobBlocked(f"something else wrote to {self._name} during a write")

    def _ending_at(self, length: int) -> bytes:
        return os.pread(self._descriptor, min(length, ENDING), max(0, length - ENDING))

    def _is_refilled(self, length: int) -> bool:
        return self._shared and self._ending_at(length) != self._ending

    def _follow(self) -> None:
        """Only the open descriptor can tell where logrotate's `olddir` is."""
        folder = output_copies.moved_to(self._descriptor, self._path)
        if folder not in (None, self._old_folder) and not self._path.is_symlink():
            self._context.checkpoints.commit(Commit({(DEPLOYMENT, OLD_FOLDER + self._name): folder}))
            self._old_folder = folder

    def _wait_for_copy(self, mark: FileMark) -> None:
        copy = self._copies.copy_under_way(mark)
        if copy and identity(copy) != mark.identity:
            raise JobBlocked(f"waiting while {self._name} is copied to {copy.name}")

    def _append(self, payloads: list[Payload]) -> None:
        with naming(self._path), crash_points("file-write"):
            for payload in payloads:
                write_all(self._descriptor, payload.data)
        if self._shared:  # others' lines may have come before ours, or between them
            end = os.lseek(self._descriptor, 0, os.SEEK_CUR)
            self._hash.read(self._descriptor, max(end, self._hash.length))
        else:
            for payload in payloads:
                self._hash.update(payload.data)
        mark = self._mark
        if payloads and not mark.events:
            mark = replace(mark, first_line=self._first_line(), begun=time.time())
        self._mark = replace(
            mark,
            events=mark.events + sum(payload.count for payload in payloads),
            length=self._hash.length,
            chain=self._hash.chain,
            digest=self._hash.value,
            modified=os.fstat(self._descriptor).st_mtime_ns,
        )

    def _first_line(self) -> tuple[int, int]:
        return first_line(os.pread(self._descriptor, WINDOW, 0))

    def _flush(self) -> None:
        with naming(self._path), crash_points("file-sync"):
            os.fdatasync(self._descriptor)

    def _rotate(self, shares: list[list[Payload]]) -> None:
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

    def _stage(self, place: Path, mode: int, share: list[Payload]) -> None:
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
        size, length = os.fstat(self._descriptor).st_size, self._mark.length
        changed = self._is_refilled(length) if self._shared else size != length
        if changed or identity(self._path) != self._mark.identity:
            self._follow()
            os.close(self._descriptor)
            self._open(replace(self._mark, writing=False))

    def _open(self, saved: FileMark | None) -> None:
        commit = Commit()
        if not self._path.parent.exists():  # it is not made here, since it may be a volume that is to return
            raise JobBlocked(
                f"the folder of the output {self._name} is gone; put it back, "
                "or run `lyftctl apply` to make it again"
            )
        if self._shared:
            signs.share(self._context, self._name)
        else:
            signs.refuse_if_claimed(self._context, self._name, made=saved is not None)
        mark = (self._recover(saved, commit) if saved else None) or self._begin(saved)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND)
        self._hash = RunningHash.resume(self._descriptor, mark.length, mark.chain)
        if mark.shared_from is not None:
            self._end_last_line()
            mark = self._join(mark)
        elif (self._hash.value, os.fstat(self._descriptor).st_size) != (mark.digest, mark.length):
            os.close(self._descriptor)
            raise JobBlocked(f"{self._name} was changed by something else; restore it, or rename it to go on")
        json = self._json and (mark.json or not mark.events)
        self._mark = replace(mark, identity=identity(self._descriptor), writing=True, json=json)
        commit.marks[self._key] = self._mark
        with crash_points("file-open-commit"):
            self._context.checkpoints.commit(commit)
        self._sign_anew()

    def _sign_anew(self) -> None:
        """The state may have moved, or the last commit may lack its sign."""
        owner = self._context.owner
        named = self._sign.owner()
        is_current = named == owner or (named and self._context.bucket)  # a node's run folder does not last
        try:
            if not is_current or not self._signed or self._signed.events != self._events:
                self._sign_as(self._mark, None if is_current else owner)
        except OSError as error:  # a full disk must not stand in the way of destroy
            raise JobBlocked(describe(error)) from error

    def _recover(self, mark: FileMark, commit: Commit) -> FileMark | None:
        """Cut back uncommitted work. Returns the mark if the file is still the one to write to."""
        found = output_file.locate(self._path, mark)
        if found and mark.may_hold_more and found.stat().st_size > mark.length:
            self._wait_for_copy(mark)
            if not self._signed:
                output_file.cut_half_line(self._path, mark)
            elif (pending := self._pending()) and pending.explains(found, mark):
                output_file.cut_back(found, mark)
        elif mark.may_hold_more and not mark.events:
            self._cut_first_commit(mark)
        if output_file.is_live(self._path, mark):
            return mark
        if found and found != self._path and mark.may_hold_more and output_copies.is_being_compressed(found):
            raise JobBlocked(f"waiting until {found.name} is compressed, to check what it holds")
        self._let_go(mark, commit)
        return FileMark(mark.identity) if found == self._path and not self._shared else None

    def _pending(self) -> PendingWrite | None:
        return self._sign.pending(PendingWrite) if self._signed else None

    def _cut_first_commit(self, mark: FileMark) -> None:
        """From a copy of a file that had no commit. An earlier file may have begun with the same line."""
        begun = self._signed and self._signed.mark
        if begun and begun.first_line and (begun.identity, begun.events) == (mark.identity, 0):
            earlier = {(it.length, it.digest) for it in self._departed}
            copies = output_copies.Candidates(self._path, self._old_folder).like(begun)
            copies = [it for it in copies if output_file.hash_of(it) not in earlier]
            output_copies.cut_back(copies, begun, self._pending())

    def _let_go(self, mark: FileMark, commit: Commit) -> None:
        """Account for the events of a file that was rotated, emptied or deleted."""
        fate = output_copies.trace(self._path, self._old_folder, mark)
        if mark.may_hold_more:
            output_copies.cut_back(fate.copies, mark, self._pending())
        commit.counts[self._step, ROTATED_AWAY] += mark.events - fate.lost
        commit.counts.update({(self._step, VANISHED): fate.lost, (DEPLOYMENT, GONE + self._name): fate.lost})
        self._gone += fate.lost
        if fate.lost:
            lost = plural(fate.lost, "event")
            self._context.log(
                "error",
                f"{self._name} was removed or emptied, and no copy has {lost} of it; "
                "if other programs take its files away as a rule, give the output `consumed: true`",
            )
        elif mark.events:
            self._context.log("info", f"{self._name} was rotated")
            if not self._shared:
                self._departed = [*self._departed, mark][-MOST_DEPARTED:]
                commit.marks[DEPLOYMENT, DEPARTED + self._name] = self._departed

    def _begin(self, last: FileMark | None) -> FileMark:
        if not self._shared:
            standing = Standing(self._events, self._gone, last, self._tally)
            return signs.claim(self._context, self._name, standing)
        with opened(self._path, os.O_WRONLY | os.O_CREAT) as descriptor:
            made, size = identity(descriptor), os.fstat(descriptor).st_size
        sync_folder(self._path.parent)
        assert made is not None
        return FileMark(made, length=size, shared_from=size)

    def _join(self, mark: FileMark) -> FileMark:
        """Take in what others have written to a shared file so far."""
        if not mark.hashes_all:
            size = os.fstat(self._descriptor).st_size
            self._hash = output_file.hash_up_to(self._descriptor, mark, size)
        found = self._hash
        self._ending = self._ending_at(found.length)
        mark = replace(mark, length=found.length, chain=found.chain, digest=found.value, hashes_all=True)
        return replace(mark, first_line=self._first_line() if mark.length else None)

    def _end_last_line(self) -> None:
        size = os.fstat(self._descriptor).st_size
        if size and os.pread(self._descriptor, 1, size - 1) != b"\n":
            with naming(self._path):
                write_all(self._descriptor, b"\n")
