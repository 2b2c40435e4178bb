"""Memory that the committer shares with one worker: slots for messages, and the worker's pulse."""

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
from lyftctl.sdk.system.disk import write_all

MAPPED_BYTES = 2 * MIB
PULSE_BYTES = 8192

Message = TypeVar("Message")


class TooLarge(Exception):
    """A message does not fit in its slot."""


class Slot:
    """A file in memory that holds a task, and then its reply. Through a pipe, big messages could deadlock.

    The start of the file is mapped, which saves a copy for a message of the usual size. A larger message is
    written and read, so that room for the largest takes no address space.
    """

    def __init__(self, descriptor: int, room: int) -> None:
        """`descriptor` comes from `memory_file`, and `room` is the most bytes that a message may take."""
        self.descriptor, self.room = descriptor, room
        self._memory = mmap.mmap(descriptor, min(os.fstat(descriptor).st_size, MAPPED_BYTES))

    def put(self, message: Struct) -> None:
        data = msgspec.msgpack.encode(message)
        if (end := 8 + len(data)) > self.room:
            raise TooLarge(f"more than {size(self.room)}")
        self._memory[:8] = len(data).to_bytes(8)
        if end <= len(self._memory):
            self._memory[8:end] = data
        else:
            os.lseek(self.descriptor, 8, os.SEEK_SET)
            write_all(self.descriptor, data)

    def take(self, shape: type[Message]) -> Message:
        length = int.from_bytes(self._memory[:8])
        if 8 + length <= len(self._memory):
            return msgspec.msgpack.decode(memoryview(self._memory)[8 : 8 + length], type=shape)
        data = os.pread(self.descriptor, length, 8)
        if length > MAPPED_BYTES:
            os.ftruncate(self.descriptor, MAPPED_BYTES)
        return msgspec.msgpack.decode(data, type=shape)

    def close(self) -> None:
        self._memory.close()
        os.close(self.descriptor)


class Pulse(Struct):
    """What a worker is doing. The committer can still read it after the worker has died."""

    time: float = 0
    step: str | None = None
    kind: str = ""
    position: int = 0
    slice: int = 0
    """Which slice of the chunk. Each has rows of its own."""
    row: int | None = None
    line: int = 0
    """`row` and `line` say which event the worker is on, if the stage takes one at a time."""
    waiting: str | None = None


class PulsePage:
    """Shared memory that holds a worker's pulse.

    The event's place has cells of its own, since it changes far more often than the rest.
    """

    def __init__(self, descriptor: int) -> None:
        memory = memoryview(mmap.mmap(descriptor, 0))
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
