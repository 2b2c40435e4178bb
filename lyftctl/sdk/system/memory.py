"""Files that exist only in memory. They come from libc, since conda's Python lacks `os.memfd_create`."""

import ctypes
import os
import resource

from lyftctl.sdk.system.disk import LIBC

_MFD_CLOEXEC = 1


def memory_file(size: int) -> int:
    """The descriptor of a new file in memory. It is smaller than `size` if `ulimit -f` requires that."""
    descriptor: int = LIBC.memfd_create(b"lyftctl", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    os.ftruncate(descriptor, size if limit == resource.RLIM_INFINITY else min(size, limit))
    return descriptor
