"""An input file's bytes by offset, decompressed if it is gzip."""

import gzip
import io
import os
import zlib
from pathlib import Path
from typing import Self

GZIP_MAGIC = b"\x1f\x8b"


class Content:
    def __init__(self, source: Path | io.RawIOBase) -> None:
        self.file = source.open("rb", buffering=0) if isinstance(source, Path) else source
        compressed = self._stored(0, 2) == GZIP_MAGIC
        self._archive = gzip.GzipFile(fileobj=self.file) if compressed else None
        self._kept, self._kept_at = b"", 0
        self.fault: str | None = None
        """Why the archive could not be read to its end."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def compressed(self) -> bool:
        return self._archive is not None

    def stat(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    def stamp(self) -> tuple[int, int]:
        """Its size and change time."""
        stat = self.stat()
        return stat.st_size, stat.st_ctime_ns

    def _stored(self, offset: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, offset)

    def read(self, offset: int, size: int) -> bytes:
        if self._archive is None:
            return self._stored(offset, size)
        if offset < self._kept_at:
            self._archive.rewind()
            self._kept, self._kept_at, self.fault = b"", 0, None
        while self._kept_at + len(self._kept) < offset:
            self._kept_at += len(self._kept)
            self._kept = self._inflate(self._archive, 1 << 20)
            if not self._kept:
                return b""
        # Reads overlap, and an archive can only go back by starting again: keep the last one.
        self._kept, self._kept_at = self._kept[offset - self._kept_at :], offset
        self._kept += self._inflate(self._archive, size - len(self._kept))
        return self._kept[:size]

    def _inflate(self, archive: gzip.GzipFile, size: int) -> bytes:
        parts = []
        try:
            while size > 0 and not self.fault and (part := archive.read1(size)):
                parts.append(part)
                size -= len(part)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self.fault = str(error)
        return b"".join(parts)
