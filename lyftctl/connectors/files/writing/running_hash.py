"""A hash of a growing file that can be saved, and taken up again without reading the whole file."""

import os

from xxhash import xxh3_64

BLOCK = 1 << 20


class RunningHash:
    """Each block's hash seeds the next, so resuming needs only `chain` and the last, partial block."""

    def __init__(self, length: int = 0, chain: int = 0) -> None:
        self.length, self.chain = length, chain
        self._block = xxh3_64(seed=chain)

    @classmethod
    def resume(cls, descriptor: int, length: int, chain: int) -> "RunningHash":
        resumed = cls(length - length % BLOCK, chain)
        resumed.update(os.pread(descriptor, length % BLOCK, resumed.length))
        return resumed

    def update(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            room = BLOCK - self.length % BLOCK
            self._block.update(rest[:room])
            self.length += min(room, len(rest))
            rest = rest[room:]
            if self.length % BLOCK == 0:
                self.chain = self._block.intdigest()
                self._block = xxh3_64(seed=self.chain)

    def read(self, descriptor: int, length: int) -> "RunningHash":
        """Take in the file up to this length, or to its end if that comes first."""
        while data := os.pread(descriptor, min(BLOCK, length - self.length), self.length):
            self.update(data)
        return self

    @property
    def value(self) -> int:
        return self._block.intdigest()
