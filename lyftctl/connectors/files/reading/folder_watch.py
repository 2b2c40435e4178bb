"""Hears from the kernel that something in a folder has changed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lyftctl.sdk.system.disk import LIBC

_ANY_CHANGE = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200
"""To a file's bytes, its permissions or its name."""


class FolderWatch:
    """An inotify watch.
    It is only a hint to look sooner: it hears nothing on NFS, or past the kernel's limits."""

    def __init__(self) -> None:
        self._descriptor: int = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folders: Mapping[str, int | None]) -> None:
        """Watch these folders. For one that is not there, whose time is None, watch its nearest parent."""
        for name, changed in folders.items():
            folder = name if changed else next(it for it in Path(name).parents if os.path.isdir(it))
            LIBC.inotify_add_watch(self._descriptor, os.fsencode(folder), _ANY_CHANGE)

    def changed(self) -> bool:
        """Whether anything has changed since the last call."""
        with suppress(OSError):
            return bool(os.read(self._descriptor, 1 << 16))
        return False

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
        self._descriptor = -1
