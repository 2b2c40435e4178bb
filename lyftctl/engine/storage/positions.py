"""How far an input file has been read, and how to know that file again."""

import os

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from lyftctl.engine.storage.content import Content

WINDOW = 4096
"""How many bytes the head and tail hashes cover."""

Stamp = tuple[int, int]
fingerprint = xxh3_64_intdigest


def stamp(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_ctime_ns


class Position(Struct, frozen=True, omit_defaults=True):
    path: str
    """The name that the file last had among those that the input matches."""
    inode: int
    offset: int = 0
    """In decompressed bytes; always between records."""
    lines: int = 0
    head: int = fingerprint(b"")
    tail: int = fingerprint(b"")
    unterminated: bool = False
    """The last line was taken without its newline, which may yet be written."""
    finished: Stamp | None = None
    """The file's size and change time when it was read to its end."""
    gone_since: float | None = None

    def fits(self, content: Content) -> bool:
        """Whether the content starts with the bytes that were read."""
        size = min(self.offset, WINDOW)
        return (
            fingerprint(content.read(0, size)) == self.head
            and fingerprint(content.read(self.offset - size, size)) == self.tail
        )
