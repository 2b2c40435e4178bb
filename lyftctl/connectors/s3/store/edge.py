"""A durable edge in S3. There is no atomic rename, so a segment counts once the checkpoint lists it."""

import io
from collections.abc import Iterable
from typing import IO

from lyftctl.connectors.s3.store.segments import BucketFolder, BucketSink, part
from lyftctl.connectors.s3.store.signs import BucketSigner
from lyftctl.model.errors import JobBlocked
from lyftctl.sdk.buckets.client import Entry, NoSuchObject
from lyftctl.sdk.progress import CheckpointStore, Commit, Progress
from lyftctl.sdk.segments import SegmentReader, SegmentWriter
from lyftctl.sdk.signs import Claimed, OlderState
from lyftctl.sdk.site import JobContext

LISTED = "listed:"
"""Followed by a committed segment's name, the key of its size in bytes."""
SUFFIX = ".seg"


def _listed(checkpoints: CheckpointStore, step: str) -> dict[str, int]:
    return {key.removeprefix(LISTED): it for (_, key), it in checkpoints.marks([step], LISTED, int).items()}


def _events(names: Iterable[str]) -> dict[str, int]:
    return {name: int(part(name, "events")) for name in names}


def edge_segments(folder: BucketFolder, progress: Progress, step: str) -> dict[str, int]:
    """How many events each segment holds, for those that are both committed and in the bucket."""
    return _events(progress.marks(step, LISTED, int).keys() & folder.segments(SUFFIX))


class BucketEdgeWriter(BucketSink, SegmentWriter):
    def __init__(self, context: JobContext, step: str, folder: BucketFolder, cap: int) -> None:
        super().__init__(context, folder)
        self._step, self.address, self.cap = step, folder.address, cap
        self._signer, self._checked = BucketSigner(context, folder), False
        self._follow(context.progress.marks(step, LISTED, int), self._signer.tally.tick)
        self._clear_leftovers()

    def _check_state(self) -> None:
        """Raises if the state is old, since the segments committed later would look like leftovers."""
        if not self._checked:
            self._signer.check()
            self._signer.sign(self._signer.tally)
            self._checked = True

    def _clear_leftovers(self) -> None:
        """Delete this job's segments that were never committed.

        It lists them before it confirms its lease, so a job that has been replaced cannot touch its
        successor's work.
        """
        try:
            self._check_state()
            if found := self._own(self._folder.segments(SUFFIX)):
                self._checkpoints.confirm()
                self._folder.delete(found - _listed(self._checkpoints, self._step).keys())
        except (OlderState, Claimed):
            raise
        except JobBlocked:
            pass  # no one reads them, so a server that is down need not hold up the apply that mends it

    def stored_bytes(self) -> int:
        return sum(_listed(self._checkpoints, self._step).values())

    def _upload(self, stem: str, data: bytes, commit: Commit) -> None:
        self._check_state()
        self._folder.bucket.put(self._folder.key(stem + SUFFIX), data)
        commit.marks[self._step, LISTED + stem + SUFFIX] = len(data)
        self._signer.count(commit, stem + SUFFIX)

    def committed(self) -> None:
        self._signer.sign(self._signer.tally)

    def close(self, commit: Commit) -> None:
        self._clear_leftovers()  # a copy that was replaced may have uploaded one more since we began


class BucketEdgeReader(SegmentReader):
    downloads = True

    def __init__(self, context: JobContext, step: str, folder: BucketFolder) -> None:
        self._checkpoints, self._step, self.address = context.checkpoints, step, folder.address
        self._folder, self._signer = folder, BucketSigner(context, folder)
        self._signer.check()
        self._opened: dict[str, Entry] = {}
        """The version that was read of each segment that has yet to be deleted."""

    def segments(self) -> dict[str, int]:
        return _events(_listed(self._checkpoints, self._step))

    def open(self, name: str) -> IO[bytes]:
        try:
            data, self._opened[name] = self._folder.bucket.download(self._folder.key(name))
        except NoSuchObject:
            if name in self._folder.segments(SUFFIX):  # this raises if it is the bucket that is missing
                raise
            data = b""  # a missing segment is damage like any other
        return io.BytesIO(data)

    def delete(self, name: str) -> None:
        self._folder.bucket.discard(self._opened.pop(name, Entry(self._folder.key(name), 0, "")))

    def finished(self, name: str, events: int, commit: Commit) -> None:
        self._signer.count(commit, name)

    def committed(self, commit: Commit) -> None:
        if tally := commit.marks.get(self._signer.key):
            self._signer.sign(tally)

    def forget(self, name: str, commit: Commit) -> None:
        commit.marks[self._step, LISTED + name] = None
