"""Hears whether a deleted file is written to after the input has let go of it."""

import os
import struct
from contextlib import suppress

from lyftctl.codecs.positions import Position
from lyftctl.connectors.files.reading.open_files import InputFile
from lyftctl.sdk.system.disk import LIBC

_MODIFY, _ONCE = 0x2, 0x80000000
_EVENT = struct.Struct("iIII")


class Afterlife:
    """Watches deleted files of which the kernel will not say whether they have a writer.

    A watch, unlike a descriptor, does not keep a file's space in use. It ends when the last writer has gone.
    """

    def __init__(self) -> None:
        self._descriptor = -1
        self._watched: dict[int, Position] = {}

    def watch(self, file: InputFile, position: Position) -> None:
        if self._descriptor < 0:
            self._descriptor = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        path = f"/proc/self/fd/{file.fileno()}".encode()
        if (watch := LIBC.inotify_add_watch(self._descriptor, path, _MODIFY | _ONCE)) >= 0:
            self._watched[watch] = position

    def written(self) -> list[Position]:
        """The files that have been written to since the last call."""
        found = []
        with suppress(BlockingIOError):
            while self._watched:
                for watch, mask, *_ in _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16)):
                    if (position := self._watched.pop(watch, None)) and mask & _MODIFY:
                        found.append(position)
        return found

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._watched = -1, {}
