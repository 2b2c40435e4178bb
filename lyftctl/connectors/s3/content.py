"""An S3 object's bytes by offset, decompressed if it is an archive."""

import io
from collections.abc import Callable

from lyftctl.codecs.content import Content
from lyftctl.model.limits import MIB

READ_AHEAD = 4 * MIB

Fetch = Callable[[int, int], bytes]
"""Takes an offset and a size."""


class _Ranges(io.RawIOBase):
    """Reads ahead, since a decompressor asks for a few kilobytes at a time."""

    def __init__(self, fetch: Fetch, size: int) -> None:
        self._fetch, self._size = fetch, size
        self._kept, self._kept_at, self._offset = b"", 0, 0

    def at(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self._size)
        if end <= offset:
            return b""
        if offset < self._kept_at or end > self._kept_at + len(self._kept):
            self._kept, self._kept_at = self._fetch(offset, max(size, READ_AHEAD)), offset
        return self._kept[offset - self._kept_at : end - self._kept_at]

    def read(self, size: int = -1) -> bytes:
        data = self.at(self._offset, self._size if size < 0 else size)
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset


class ObjectContent(Content):
    def __init__(self, fetch: Fetch, size: int) -> None:
        self._ranges, self._size = _Ranges(fetch, size), size
        super().__init__(self._ranges)

    def stamp(self) -> tuple[int, int]:
        return self._size, 0

    def _stored(self, offset: int, size: int) -> bytes:
        return self._ranges.at(offset, size)
