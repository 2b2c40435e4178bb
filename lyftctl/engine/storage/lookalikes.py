"""Tells a copy that a rotation is making from a file in its own right, by waiting to see."""

import os
import time

from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.positions import WINDOW
from lyftctl.engine.storage.survey import Found, peek

QUIET_SECONDS, LONGEST_WAIT_SECONDS = 10, 600


def quiet_for(stat: os.stat_result) -> float:
    return time.time() - stat.st_ctime


def is_fresh(file: Found) -> bool:
    return quiet_for(file.stat) < QUIET_SECONDS


class Lookalikes:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._held_since: dict[int, float] = {}

    def must_wait(self, file: Found, head: bytes, twins: list[Found]) -> bool:
        """If its original goes meanwhile, it inherits. If not, it is read as a file of its own."""
        now = time.monotonic()
        since = self._held_since.pop(file.stat.st_ino, now)
        in_doubt = is_fresh(file) and now - since < LONGEST_WAIT_SECONDS
        if waits := in_doubt and any(self._is_copy(file, head, twin) for twin in twins):
            self._held_since[file.stat.st_ino] = since
        return waits

    def _is_copy(self, file: Found, head: bytes, twin: Found) -> bool:
        """When in doubt, yes: the next scan will know."""
        with (
            peek(self._selection, file.name, file.stat.st_ino) as copy,
            peek(self._selection, twin.name, twin.stat.st_ino) as original,
        ):
            if copy is None or original is None:
                return True
            start = 0 if copy.compressed or original.compressed else max(0, file.stat.st_size - WINDOW)
            end = copy.read(start, WINDOW)
            same = original.read(0, len(head)) == head and original.read(start, len(end)) == end
            return same or not twin.position.fits(original)
