"""Holds input files open, so that they can be read to their ends whatever becomes of their names."""

import fcntl
import io
import os
import resource
import signal
import struct
from contextlib import suppress
from ctypes import create_string_buffer
from weakref import WeakSet

from lyftctl.sdk.system.disk import LIBC

SPARE_DESCRIPTORS = 256
"""How many descriptors are left for outputs, workers and connections."""
_NFS_CIFS_SMB2 = (0x6969, 0xFF534D42, 0xFE534D42)


class InputFile(io.FileIO):
    """A file that closes with its last reference, since a commit may sync it after its release."""

    def __del__(self) -> None:
        self.close()


_HELD: WeakSet[InputFile] = WeakSet()
"""The files that all of this process's inputs hold, since they share one limit."""


def open_inode(path: str, inode: int) -> InputFile | None:
    """Open the file at the path. None if the name has meanwhile gone, or passed to another inode."""
    with suppress(FileNotFoundError, NotADirectoryError):
        file = InputFile(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
        if os.fstat(file.fileno()).st_ino == inode:
            return file
    return None


def room() -> int:
    """How many more files may be held. It is below zero if the limit has been lowered."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limit - min(SPARE_DESCRIPTORS, limit // 2) - len(_HELD)


def hold(file: InputFile) -> InputFile:
    _HELD.add(file)
    return file


def has_writer(file: io.RawIOBase) -> bool | None:
    """Whether any process has the file open for writing. None where the kernel will not say.

    A read lease is refused for just that reason. Asking takes the file's owner or CAP_LEASE.
    """
    try:
        # If a writer opens the file during the lease we are signalled, and the usual signal would kill us.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return None if _is_remote(file) else True
    except OSError:
        return None
    with suppress(BlockingIOError):  # the lease has been broken already
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _is_remote(file: io.RawIOBase) -> bool:
    """Whether the file is on a file server, whose client refuses leases for reasons of its own."""
    found = create_string_buffer(256)
    LIBC.fstatfs(file.fileno(), found)
    return struct.unpack_from("l", found)[0] in _NFS_CIFS_SMB2
