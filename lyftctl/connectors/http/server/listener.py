"""An HTTP server that runs in the committer's own loop.

It has no threads, since the committer forks workers, and a fork copies whatever locks a thread holds.
"""

import asyncio
import selectors
import socket
import time
import traceback
from contextlib import suppress
from functools import partial

from lyftctl.connectors.http.server.conversation import HEAD_SECONDS, Conversation, Rules
from lyftctl.connectors.http.server.inbox import Inbox
from lyftctl.connectors.http.server.shares import Share, Shares
from lyftctl.connectors.http.server.sockets import Certificate
from lyftctl.model import secrets
from lyftctl.model.errors import describe
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.source import Source, Taken

TURN_SECONDS = 0.05
UNSERVED_SECONDS = 5
"""The job is unhealthy once it has been unable to take a new connection for this long."""


class _Turns(selectors.EpollSelector):
    """Runs an event loop in turns: it stops where it would have waited."""

    def __init__(self) -> None:
        super().__init__()
        self.loop, self._deadline = asyncio.SelectorEventLoop(self), 0.0

    def run(self) -> None:
        self._deadline = time.monotonic() + TURN_SECONDS
        self.loop.run_forever()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(0)
        if (not ready and timeout != 0) or time.monotonic() > self._deadline:
            self.loop.stop()
        return ready


class Listener(Source):
    steady = False

    def __init__(
        self, context: JobContext, step: str, server: socket.socket, rules: Rules, tls: Certificate | None
    ) -> None:
        self._server, self._rules, self._tls, self._log = server, rules, tls, context.log
        self._inbox, self._turns = Inbox(context, step, rules.path), _Turns()
        self._loop = self._turns.loop
        self._places = Shares(self._inbox)
        self._obstacle: tuple[float, str] | None = None
        """Since when, and why, no new connection is taken."""
        server.setblocking(False)
        self._accepting = self._loop.create_task(self._accept())

    def descriptor(self) -> int:
        return self._turns.fileno()

    def tick(self) -> None:
        self._turns.run()

    def take(self, budget: int) -> Taken | None:
        return self._inbox.take()

    def exhausted(self) -> bool:
        return False

    def committed(self, commit: Commit) -> None:
        self._inbox.committed(commit)
        self._turns.run()

    def held_up(self, cause: str | None) -> None:
        self._inbox.held_up(cause)

    def unread_bytes(self) -> int:
        return self._inbox.held_bytes

    def faults(self) -> list[str]:
        missing = (name for name in secrets.references(self._rules.token) if not secrets.resolves(name))
        faults = [f"every request is refused: {secrets.how_to_set(name)}" for name in missing]
        if self._obstacle and time.monotonic() - self._obstacle[0] >= UNSERVED_SECONDS:
            faults.append(f"new senders are not served: {self._obstacle[1]}")
        return faults

    def close(self) -> None:
        self._accepting.cancel()
        self._inbox.close()
        self._turns.run()  # sends the last answers
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._turns.run()
        self._server.close()
        self._loop.close()

    async def _accept(self) -> None:
        while True:
            since = self._obstacle[0] if self._obstacle else None
            self._obstacle = None
            try:
                connection, peer = await self._loop.sock_accept(self._server)
            except OSError as error:  # out of descriptors, or the sender has gone already
                self._obstacle = since or time.monotonic(), describe(error)
                await asyncio.sleep(0.1)
                continue
            self._obstacle = time.monotonic(), "every connection is busy with a slow request"
            await self._places.seat(partial(self._serve, connection, peer[0]))
            self._obstacle = None

    async def _serve(self, connection: socket.socket, ip: str, place: Share) -> None:
        try:
            # The sender left, was too slow, or does not speak TLS. A task that ended as cancelled would
            # keep its traceback, and the body in it, until the collector next ran.
            with suppress(OSError, asyncio.CancelledError):
                await self._converse(connection, ip, place)
        except Exception:  # one request must not end the job
            self._log("error", secrets.scrub(traceback.format_exc()))

    async def _converse(self, connection: socket.socket, ip: str, place: Share) -> None:
        reader = asyncio.StreamReader()
        transport, protocol = await self._loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader),
            connection,
            ssl=self._tls.context() if self._tls else None,
            ssl_handshake_timeout=HEAD_SECONDS if self._tls else None,
        )
        writer = asyncio.StreamWriter(transport, protocol, reader, self._loop)
        try:
            conversation = Conversation(reader, writer, ip, self._rules, self._inbox, place)
            # While every place is taken, a connection gives its own up after one request.
            while await conversation.exchange(last=self._places.full):
                await asyncio.sleep(0)  # requests that are buffered already must not keep the turn
        finally:
            transport.abort()
