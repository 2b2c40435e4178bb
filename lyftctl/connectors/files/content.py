"""A local file's bytes by offset, decompressed if it is an archive."""

import io
import os
from pathlib import Path
from typing import Self

from lyftctl.codecs.content import Content, Stamp


def stamp(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_ctime_ns


class FileContent(Content):
    def __init__(self, source: Path | io.RawIOBase) -> None:
        self.file = source.open("rb", buffering=0) if isinstance(source, Path) else source
        super().__init__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def stat(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    def stamp(self) -> Stamp:
        return stamp(self.stat())

    def stored(self, offset: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, offset)
