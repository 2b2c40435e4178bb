"""How far an input file has been read, and how to know that file again."""

import zlib

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from lyftctl.codecs.content import Content, Stamp
from lyftctl.model.limits import MIB

WINDOW = 4096
"""How many bytes the head and tail hashes cover."""

fingerprint = xxh3_64_intdigest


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
    place: str = ""
    """Where the file is, past any link, if that is not `path`."""
    home: str = ""
    """The place of the log that it is or was, if that is not its own."""
    since: int = 0
    """When it was first seen to hold anything, unless that was at the input's first look."""
    grows: bool = False
    """It has been seen to grow, or its log to be replaced. Any other file arrived whole."""
    packed: bool = False
    sealed: bool = False
    """It was read to its end when nothing could be added to it any more."""
    copy_of: str | None = None
    """The generation whose bytes it repeats. Such a file is not read: the offset is its length."""
    passed_over: bool = False
    """It is named like a rotation, but holds nothing that the input was asked to read."""
    follows: str | None = None
    """The generation that was truncated to make this one. That is read first, as it may end in mid-line."""
    carry: bytes = b""
    """The start of its first line, which a truncation left in the generation before."""
    cut_at: int = 0
    """How much is known of the generation before. A longer hole at this one's start shows a loss."""

    @property
    def ignored(self) -> bool:
        return self.passed_over or self.copy_of is not None

    @property
    def carried_bytes(self) -> int:
        """The length of the half line in `carry`, unless that has been delivered already."""
        return 0 if self.unterminated else len(self.carry)

    def at(self, path: str, place: str, home: str) -> "Position":
        return replace(
            self, path=path, place="" if place == path else place, home="" if home == place else home
        )

    def starts(self, head: bytes) -> bool:
        return self.first is None or fingerprint(head[: self.first[0]]) == self.first[1]

    def fits(self, content: Content) -> bool:
        """Whether the content starts with the bytes that were read, to judge by both ends of them."""
        return self._fits_head(content) and tail_hash(content, self.offset) == self.tail

    def fits_throughout(self, content: Content) -> bool:
        """Two exports of one table may differ in a single row."""
        if not self._fits_head(content):
            return False
        checksum, length = 0, 0
        while length < self.offset and (data := content.read(length, min(MIB, self.offset - length))):
            checksum, length = zlib.crc32(data, checksum), length + len(data)
        return (length, checksum) == (self.offset, self.checksum)

    def _fits_head(self, content: Content) -> bool:
        head = content.read(0, WINDOW)
        return self.starts(head) and fingerprint(head[: self.offset]) == self.head


def tail_hash(content: Content, end: int) -> int:
    return fingerprint(content.read(max(0, end - WINDOW), min(end, WINDOW)))
