"""Memory that the committer shares with one worker: slots for messages, and the worker's pulse."""

import ctypes
import mmap
import os
import time
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct

from lyftctl.model.limits import MIB
from lyftctl.model.text import size
from lyftctl.sdk import whereabouts
from lyftctl.sdk.system.disk import LIBC, write_all

MAPPED_BYTES = 2 * MIB
PULSE_BYTES = 8192
_MFD_CLOEXEC = 1

Message = TypeVar("Message")


class TooLarge(Exception):
    """A message does not fit in its slot."""


class Slot:
    """Holds a task, and then its reply. Through a pipe, big messages could deadlock.

    A message of the usual size is mapped, which saves a copy. A larger one goes into a file in memory, so
    that room for the largest takes no address space.
    """

    def __init__(self, room: int) -> None:
        self._room, self._memory = room, mmap.mmap(-1, 8 + MAPPED_BYTES)
        self.descriptor: int = LIBC.memfd_create(b"lyftctl-slot", _MFD_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def put(self, message: Struct) -> None:
        data = msgspec.msgpack.encode(message)
        if 8 + len(data) > self._room:
            raise TooLarge(f"more than {size(self._room)}")
        self._memory[:8] = len(data).to_bytes(8)
        if len(data) <= MAPPED_BYTES:
            self._memory[8 : 8 + len(data)] = data
        else:
            os.lseek(self.descriptor, 0, os.SEEK_SET)
            write_all(self.descriptor, data)

    def take(self, shape: type[Message]) -> Message:
        length = int.from_bytes(self._memory[:8])
        if length <= MAPPED_BYTES:
            return msgspec.msgpack.decode(memoryview(self._memory)[8 : 8 + length], type=shape)
        data = os.pread(self.descriptor, length, 0)
        os.ftruncate(self.descriptor, 0)
        return msgspec.msgpack.decode(data, type=shape)

    def close(self) -> None:
        os.close(self.descriptor)


class Pulse(Struct):
    """What a worker is doing. It outlives the worker."""

    time: float = 0
    step: str | None = None
    kind: str = ""
    position: int = 0
    slice: int = 0
    """Which slice of the chunk. Each has rows of its own."""
    row: int | None = None
    line: int = 0
    """With `row`, the event, if the stage takes one at a time."""
    waiting: str | None = None


class PulsePage:
    """The event's place comes first, since it changes far more often than the rest."""

    def __init__(self) -> None:
        memory = memoryview(mmap.mmap(-1, PULSE_BYTES))
        self.place, self._rest = memory[: whereabouts.BYTES].cast("d"), memory[whereabouts.BYTES :]

    def put(self, pulse: Pulse) -> None:
        data = msgspec.msgpack.encode(pulse)
        self.place[whereabouts.TIME] = 0
        self._rest[: 2 + len(data)] = len(data).to_bytes(2) + data

    def get(self) -> Pulse:
        with suppress(ValueError):  # not written yet, or caught in the middle of a write
            pulse = msgspec.msgpack.decode(self._rest[2 : 2 + int.from_bytes(self._rest[:2])], type=Pulse)
            if since := self.place[whereabouts.TIME]:
                row, line = int(self.place[whereabouts.ROW]), int(self.place[whereabouts.LINE])
                pulse.time, pulse.row, pulse.line = since, row, line
            return pulse
        return Pulse(time.monotonic())
