"""The write that a commit is about to make to an output file, so that recovery can tell it from all else."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct
from xxhash import xxh3_64_digest

from lyftctl.codecs.compression import UNREADABLE
from lyftctl.connectors.files.writing.output_file import FileMark, open_unpacked
from lyftctl.model.teardown import Identity

PAGE = 4096
"""A kill or a power cut ends a write, or leaves NULs in it, only where a page or a payload ends."""
DIGEST = 8


def _pieces(start: int, length: int) -> Iterator[tuple[int, int]]:
    """Where each piece of a part begins and ends within it, if the part is written at this offset."""
    cuts = range(PAGE - start % PAGE, length, PAGE)
    return zip([0, *cuts], [*cuts, length], strict=True)


class PendingWrite(Struct, frozen=True):
    """The hashes of a write.
    Its parts are the payloads, and each is hashed in pieces that end at page ends."""

    identity: Identity
    start: int
    parts: list[tuple[int, bytes]]
    """The length of each part, and the hashes of its pieces."""

    @classmethod
    def of(cls, mark: FileMark, parts: list[bytes]) -> Self:
        hashed, start = [], mark.length
        for part in parts:
            view = memoryview(part)
            digests = [xxh3_64_digest(view[begin:end]) for begin, end in _pieces(start, len(part))]
            hashed.append((len(part), b"".join(digests)))
            start += len(part)
        return cls(mark.identity, mark.length, hashed)

    def _expected(self) -> Iterator[tuple[int, bytes]]:
        start = self.start
        for length, digests in self.parts:
            for index, (begin, end) in enumerate(_pieces(start, length)):
                yield end - begin, digests[index * DIGEST : (index + 1) * DIGEST]
            start += length

    def explains(self, path: Path, mark: FileMark) -> bool:
        """Whether all that the file holds past the mark is this write, or what a crash left of it."""
        if (self.identity, self.start) != (mark.identity, mark.length):
            return False
        with suppress(*UNREADABLE), open_unpacked(path) as file:
            file.seek(self.start)
            for length, digest in self._expected():
                if len(piece := file.read(length)) < length:
                    return not any(piece)
                if xxh3_64_digest(piece) != digest and any(piece):
                    return False
            return not file.read(1)
        return False
