"""An input file's bytes by offset, decompressed if it is an archive."""

import bz2
import gzip
import io
import lzma
import os
import re
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

ARCHIVE = re.compile(
    rb"(?P<gz>\x1f\x8b) | (?P<bz2>BZh\d(?:1AY&SY|\x17rE8P\x90)) | (?P<xz>\xfd7zXZ\0)"
    rb"| (?P<zstd>\x28\xb5\x2f\xfd) | (?P<lz4>\x04\x22\x4d\x18) | (?P<zip>PK\x03\x04)",
    re.VERBOSE,
)
"""Those that cannot be read are known too, or their bytes would pass for lines."""
PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)
LOOK_BACK = 16384


class _Stream(io.RawIOBase):
    """Feeds a decompressor from an offset of its own, so that several can share one descriptor."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read, self._offset = read, 0

    def read(self, size: int = -1) -> bytes:
        data = self._read(self._offset, size)
        self._offset += len(data)
        return data


class Content:
    def __init__(self, source: Path | io.RawIOBase) -> None:
        self.file = source.open("rb", buffering=0) if isinstance(source, Path) else source
        self.fault: str | None = None
        """Why it could not be read to its end, to follow its name and "is"."""
        found = ARCHIVE.match(self._stored(0, 10))
        self._format = found and found.lastgroup
        if self._format:
            self._start_archive()

    def _start_archive(self) -> None:
        self._kept, self._kept_at, self.fault = b"", 0, None
        if unpack := PACKERS.get(f".{self._format}"):
            # A weak reference, or the cycle would keep a deleted file open until a collection.
            content = weakref.proxy(self)
            self._archive = unpack(_Stream(lambda offset, size: content._stored(offset, size)))
        else:
            self.fault = (
                f"a {self._format} archive, and only gzip, bzip2 and xz are read; unpack or exclude it"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def compressed(self) -> bool:
        return self._format is not None

    def stat(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    def stamp(self) -> tuple[int, int]:
        """Its size and change time."""
        stat = self.stat()
        return stat.st_size, stat.st_ctime_ns

    def _stored(self, offset: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, offset)

    def read(self, offset: int, size: int) -> bytes:
        if self._format is None:
            return self._stored(offset, size)
        if offset < self._kept_at:
            self._start_archive()
        # Reads overlap, and an archive can only go back by starting again: keep what came just before.
        start = max(self._kept_at, offset - LOOK_BACK)
        while self._kept_at + len(self._kept) < start:
            if not (more := self._inflate(1 << 20)):
                return b""
            self._kept, self._kept_at = more, self._kept_at + len(self._kept)
        self._kept, self._kept_at = self._kept[start - self._kept_at :], start
        self._kept += self._inflate(offset - start + size - len(self._kept))
        return self._kept[offset - start : offset - start + size]

    def _inflate(self, size: int) -> bytes:
        parts = []
        try:
            while size > 0 and not self.fault and (part := self._archive.read1(min(size, 1 << 18))):
                parts.append(part)
                size -= len(part)
        except UNREADABLE as error:
            self.fault = f"a damaged archive: {error}"
        return b"".join(parts)
