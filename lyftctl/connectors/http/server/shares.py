"""Shares out connections and memory. A sender that has stalled loses its share when another needs it."""

import asyncio
import math
import resource
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lyftctl.connectors.http.server.inbox import Inbox

MOST_CONNECTIONS = 256
"""Any more wait in the kernel's queue."""
SLOWEST_BYTES_PER_SECOND = 1000
GRACE_SECONDS = 0.5
"""A sender has stalled once it is this far behind the slowest pace."""
LOOK_SECONDS = 0.05


class Share:
    """One connection's share."""

    task: asyncio.Task[None]

    def __init__(self, places: "Shares") -> None:
        self._places = places
        self.body_bytes = 0
        self.paid_until = time.monotonic()
        """Each byte moves this on, though never past the present, so a trickle does not hide a stall."""

    def heard(self, size: int) -> None:
        self.paid_until = min(self.paid_until + size / SLOWEST_BYTES_PER_SECOND, time.monotonic())

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For a wait that is the job's doing, and not the sender's."""
        self.paid_until = math.inf
        try:
            yield
        finally:
            self.paid_until = time.monotonic()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """For a part of a body that is still arriving."""
        with self._places.inbox.holding(size):
            self.body_bytes += size
            try:
                yield
            finally:
                self.body_bytes -= size

    async def make_room(self, size: int) -> None:
        """Frees memory that stalled bodies hold. It waits just long enough to tell which those are."""
        inbox, deadline = self._places.inbox, time.monotonic() + GRACE_SECONDS
        while not inbox.has_room(size):
            overdue = time.monotonic() > deadline
            others = [it for it in self._places.taken if it.body_bytes and it is not self]
            with self.excused():
                if not others or (not await _close_stalled(others) and overdue):
                    return


class Shares:
    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox
        self.taken: set[Share] = set()
        # Senders must leave the job the descriptors that it needs for its own files.
        self._most = min(MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)

    @property
    def full(self) -> bool:
        return len(self.taken) >= self._most

    async def seat(self, serve: Callable[[Share], Coroutine[Any, Any, None]]) -> None:
        """Starts serving a connection, once there is a place for it."""
        while self.full:
            await _close_stalled(self.taken)
        self.taken.add(place := Share(self))
        place.task = asyncio.create_task(serve(place))
        place.task.add_done_callback(lambda _: self.taken.discard(place))


async def _close_stalled(places: Iterable[Share]) -> bool:
    """Closes the one that has stalled for longest. If none has, it waits a little and returns False."""
    await asyncio.sleep(0)  # what arrived while the job was busy elsewhere counts for its sender
    worst = min(places, key=lambda place: place.paid_until, default=None)
    if worst and time.monotonic() - worst.paid_until >= GRACE_SECONDS:
        worst.task.cancel()
        await asyncio.wait([worst.task])
        return True
    await asyncio.sleep(LOOK_SECONDS)
    return False
