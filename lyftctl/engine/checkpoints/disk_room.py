"""Room on the disk that holds the checkpoints: how much must stay free, and how to give some back."""

import ctypes
import os
import struct
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from lyftctl.model.limits import MIB
from lyftctl.sdk.system.disk import LIBC

HEADROOM_BYTES = 4 * MIB
"""Left free by dead letters, for the journals of the commands that remove them. Less on a tiny disk."""
FIRST_TRUNK_OFFSET = 32
PUNCH_HOLE_AND_KEEP_SIZE = 3


def spare_bytes(path: Path) -> int:
    """The free bytes on the path's disk, less the headroom. It may be negative."""
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize - min(HEADROOM_BYTES, disk.f_blocks * disk.f_frsize // 4)


def release_free_pages(database: int, page_size: int) -> None:
    """Turns a SQLite file's unused pages into holes, where the file system has them.

    Unlike VACUUM, this needs no room for a copy. The caller holds the database's write lock.
    """
    # Neighbours go in one call, since a file system takes about as long over a small hole as a large one.
    for _, run in groupby(enumerate(_free_pages(database, page_size)), key=lambda it: it[1] - it[0]):
        pages = [page for _, page in run]
        offset, length = ctypes.c_int64((pages[0] - 1) * page_size), ctypes.c_int64(len(pages) * page_size)
        if LIBC.fallocate(database, PUNCH_HOLE_AND_KEEP_SIZE, offset, length):
            return


def _free_pages(database: int, page_size: int) -> Iterator[int]:
    """The leaves of the freelist, which SQLite never reads: https://sqlite.org/fileformat.html#the_freelist"""
    (trunk,) = struct.unpack(">I", os.pread(database, 4, FIRST_TRUNK_OFFSET))
    while trunk:
        page = os.pread(database, page_size, (trunk - 1) * page_size)
        trunk, leaves = struct.unpack_from(">II", page)
        yield from sorted(struct.unpack_from(f">{leaves}I", page, 8))
