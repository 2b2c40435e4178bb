"""A durable edge in S3. There is no atomic rename, so a segment counts once the checkpoint lists it."""

import time

from lyftctl.codecs import blocks
from lyftctl.codecs.content import Content
from lyftctl.connectors.files.store.edge import RECOUNT_SECONDS
from lyftctl.connectors.s3.content import ObjectContent
from lyftctl.connectors.s3.store.segments import BucketFolder, BucketSink, part
from lyftctl.connectors.s3.store.signs import BucketSigner
from lyftctl.engine.queues.edge_reader import SEGMENT, Cursor, SegmentSource
from lyftctl.model.errors import JobBlocked
from lyftctl.model.text import size
from lyftctl.sdk.batch import Payload
from lyftctl.sdk.buckets.client import Entry, NoSuchObject
from lyftctl.sdk.progress import CheckpointStore, Commit, Progress
from lyftctl.sdk.signs import Claimed, OlderState
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.source import Taken

LISTED = "listed:"
"""Followed by a committed segment's name, the key of its size in bytes."""
SUFFIX = ".seg"


def _listed(checkpoints: CheckpointStore, step: str) -> dict[str, int]:
    return {key.removeprefix(LISTED): it for (_, key), it in checkpoints.marks([step], LISTED, int).items()}


def waiting_events(folder: BucketFolder, progress: Progress, step: str) -> int:
    cursors = progress.marks(step, SEGMENT, Cursor)
    names = progress.marks(step, LISTED, int).keys() & folder.names(SUFFIX)
    return sum(int(part(name, "events")) - cursors.get(name, Cursor()).events for name in names)


class S3EdgeSink(BucketSink):
    def __init__(self, context: JobContext, step: str, folder: BucketFolder, cap: int) -> None:
        super().__init__(context, folder)
        self._step, self._cap = step, cap
        self._uploaded = self._written = 0
        """Bytes, before and after their commit. Only the commit thread changes them."""
        self._besides, self._counted = 0, -float(RECOUNT_SECONDS)
        """What the edge held at the last count, less `_written`. Only `obstacle` changes them."""
        self._signer, self._checked = BucketSigner(context, folder), False
        self._follow(context.progress.marks(step, LISTED, int), self._signer.tally.tick)
        self._clear_leftovers()

    def _check_state(self) -> None:
        """To an older state, the segments that were committed since would look like leftovers."""
        if not self._checked:
            self._signer.check()
            self._signer.sign(self._signer.tally)
            self._checked = True

    def _clear_leftovers(self) -> None:
        """In this order, a copy of the job that has been replaced cannot touch its successor's work."""
        try:
            self._check_state()
            if found := self._own(self._folder.names(SUFFIX)):
                self._checkpoints.confirm()
                self._folder.delete(found - _listed(self._checkpoints, self._step).keys())
        except (OlderState, Claimed):
            raise
        except JobBlocked:
            pass  # no one reads them, so a server that is down need not hold up the apply that mends it

    def obstacle(self) -> str | None:
        written = self._written
        if self._besides + written >= self._cap or time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._besides = sum(_listed(self._checkpoints, self._step).values()) - written
            self._counted = time.monotonic()
        if self._besides + written >= self._cap:
            address = self._folder.address
            return f"the edge to step {self._step} is full: {address} is at its cap of {size(self._cap)}"
        return None

    def write(self, payload: Payload) -> None:
        self._append(blocks.header(payload), 0)
        self._append(payload.data, payload.count)

    def _upload(self, stem: str, data: bytes, commit: Commit) -> None:
        self._check_state()
        self._folder.bucket.put(self._folder.key(stem + SUFFIX), data)
        commit.marks[self._step, LISTED + stem + SUFFIX] = len(data)
        self._signer.count(commit, stem + SUFFIX)
        self._uploaded += len(data)

    def committed(self) -> None:
        self._written = self._uploaded
        self._signer.sign(self._signer.tally)

    def close(self, commit: Commit) -> None:
        self._clear_leftovers()  # a copy that was replaced may have uploaded one more since we began


class S3EdgeSource(SegmentSource):
    def __init__(self, context: JobContext, step: str, folder: BucketFolder) -> None:
        self._folder, self._signer = folder, BucketSigner(context, folder)
        self._signer.check()
        self._opened: dict[str, Entry] = {}
        """The version that was read of each segment that has yet to be deleted."""
        super().__init__(context, step, folder.address)

    def take(self, budget: int) -> Taken | None:
        spent = len(self._spent)
        taken = super().take(budget)
        if taken and len(self._spent) > spent:
            self._signer.count(taken.changes, next(reversed(self._spent)))
        return taken

    def committed(self, commit: Commit) -> None:
        if tally := commit.marks.get(self._signer.key):
            self._signer.sign(tally)  # before any segment is deleted
        super().committed(commit)

    def _segments(self) -> dict[str, int]:
        return {name: int(part(name, "events")) for name in _listed(self._context.checkpoints, self._step)}

    def _open(self, name: str) -> Content:
        try:
            data, self._opened[name] = self._folder.bucket.download(self._folder.key(name))
        except NoSuchObject:
            if name in self._folder.names(SUFFIX):  # this raises if it is the bucket that is missing
                raise
            data = b""  # damage like any other
        return ObjectContent(lambda start, length: data[start : start + length], len(data))

    def _delete(self, name: str) -> None:
        self._folder.bucket.discard(self._opened.pop(name, Entry(self._folder.key(name), 0, "")))

    def _forget(self, name: str) -> None:
        super()._forget(name)
        self._changes.marks[self._step, LISTED + name] = None
