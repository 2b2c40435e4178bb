"""An S3 object's bytes by offset, decompressed if it is an archive."""

from lyftctl.codecs.content import Content, Stamp
from lyftctl.model.limits import MIB
from lyftctl.sdk.buckets.client import Bucket, Entry

READ_AHEAD = 4 * MIB
"""The least that one request fetches, since a decompressor asks for a few kilobytes at a time."""


class ObjectContent(Content):
    """Every request names the entry's e-tag, so all the bytes are from one version of the object."""

    def __init__(self, bucket: Bucket, entry: Entry) -> None:
        self._bucket, self._entry = bucket, entry
        self._fetched, self._fetched_at = b"", 0
        super().__init__()

    def stamp(self) -> Stamp:
        return self._entry.size, 0

    def stored(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self._entry.size)
        if end <= offset:
            return b""
        if offset < self._fetched_at or end > self._fetched_at + len(self._fetched):
            self._fetched = self._bucket.read(self._entry, offset, max(size, READ_AHEAD))
            self._fetched_at = offset
        return self._fetched[offset - self._fetched_at : end - self._fetched_at]
