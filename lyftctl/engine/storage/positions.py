"""How far an input file has been read, and how to know that file again."""

import os
import zlib

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from lyftctl.engine.storage.content import Content
from lyftctl.model.limits import MIB

WINDOW = 4096
"""How many bytes the head and tail hashes cover."""

Stamp = tuple[int, int]
fingerprint = xxh3_64_intdigest


def stamp(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_ctime_ns


def first_line(data: bytes) -> tuple[int, int]:
    """Its length and hash, as far as the window goes."""
    line = data[: data.find(b"\n", 0, WINDOW) + 1 or WINDOW]
    return len(line), fingerprint(line)


class Position(Struct, frozen=True, omit_defaults=True):
    path: str
    """The name that the file last had among those that the input matches."""
    inode: int
    offset: int = 0
    """In decompressed bytes; always between records."""
    lines: int = 0
    head: int = fingerprint(b"")
    tail: int = fingerprint(b"")
    checksum: int = 0
    """The CRC-32 of all the bytes before the offset."""
    unterminated: bool = False
    """The last line was taken without its newline, which may yet be written."""
    finished: Stamp | None = None
    """The file's size and change time when it was read to its end."""
    first: tuple[int, int] | None = None
    """The length and hash of its first line. None until it is begun."""
    codec: str | None = None
    """Kept only if the file starts with a hole, where it cannot be told again."""
    born: int = 0
    read_at: int = 0
    """When it was last read. Like `born`, in nanoseconds since 1970."""
    modified: int = 0
    """Its modification time just before it was last read."""
    gone_since: float | None = None
    truncated: bool = False
    """The file is still there, but with other bytes."""

    def fits(self, content: Content) -> bool:
        """Whether the content starts with the bytes that were read, to judge by both ends of them."""
        size, head = min(self.offset, WINDOW), content.read(0, WINDOW)
        return (
            (self.first is None or fingerprint(head[: self.first[0]]) == self.first[1])
            and fingerprint(head[:size]) == self.head
            and fingerprint(content.read(self.offset - size, size)) == self.tail
        )

    def fits_throughout(self, content: Content) -> bool:
        """Two exports of one table may differ in a single row."""
        if not self.fits(content):
            return False
        checksum = 0
        for start in range(0, self.offset, MIB):
            checksum = zlib.crc32(content.read(start, min(MIB, self.offset - start)), checksum)
        return checksum == self.checksum
