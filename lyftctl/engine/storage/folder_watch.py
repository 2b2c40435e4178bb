"""Hears from the kernel that something in a folder has changed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lyftctl.engine.storage.disk import LIBC

_MODIFY_MOVE_CREATE_DELETE = 0x2 | 0x40 | 0x80 | 0x100 | 0x200


class FolderWatch:
    """Only ever a hint to look sooner: it hears nothing on NFS, or past the kernel's limits."""

    def __init__(self) -> None:
        self._descriptor: int = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            LIBC.inotify_add_watch(self._descriptor, os.fsencode(folder), _MODIFY_MOVE_CREATE_DELETE)

    def changed(self) -> bool:
        """Since the last call."""
        with suppress(OSError):
            return bool(os.read(self._descriptor, 1 << 16))
        return False

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
        self._descriptor = -1
