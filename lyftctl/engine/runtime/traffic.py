"""The bytes that a process has sent and received over TCP, which /proc leaves out of its counts.

The kernel tells them over netlink, as sock_diag(7) describes.
"""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, _INET_DIAG_INFO = 4, 20, 0x301, 2
_ESTABLISHED, _LISTENING = 1, 10
_REQUEST = struct.Struct("=IHH8xBBBxI48x")
"""Length, type, flags; family, protocol, the attributes wanted, the states wanted."""
_HEADER, _ATTRIBUTE = struct.Struct("=IH10x"), struct.Struct("=HH")
"""Each is a length, then a type."""
_SOCKET = struct.Struct("=xB2x2s62xI")
"""State, local port, inode."""
_TCP_INFO = struct.Struct("=120xQQ")
"""Bytes acknowledged, bytes received."""


class _Socket(NamedTuple):
    state: int
    port: bytes
    inode: int
    moved: int


def outgoing_traffic(pid: int) -> int:
    """Bytes moved over the connections that the process opened. Those it serves are no sign of progress."""
    links = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):  # it has just been closed
            links.add(os.readlink(descriptor))
    sockets: list[_Socket] = []
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):  # a sandbox may not allow the question
            sockets += (it for it in _sockets(family) if f"socket:[{it.inode}]" in links)
    served = {it.port for it in sockets if it.state == _LISTENING}
    return sum(it.moved for it in sockets if it.port not in served)


def _sockets(family: int) -> Iterator[_Socket]:
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST
    wanted = 1 << (_INET_DIAG_INFO - 1), 1 << _ESTABLISHED | 1 << _LISTENING
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_REQUEST.pack(*header, family, socket.IPPROTO_TCP, *wanted))
        while True:
            for kind, message in _parts(kernel.recv(65536), _HEADER):
                if kind != _SOCK_DIAG_BY_FAMILY:  # the end, or an error
                    return
                info = dict(_parts(message[_SOCKET.size :], _ATTRIBUTE)).get(_INET_DIAG_INFO, b"")
                state, port, inode = _SOCKET.unpack_from(message)
                yield _Socket(
                    state, port, inode, sum(_TCP_INFO.unpack_from(info.ljust(_TCP_INFO.size, b"\0")))
                )


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        length, kind = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + length]
        start += (length + 3) // 4 * 4
