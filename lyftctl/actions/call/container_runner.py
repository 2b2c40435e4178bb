"""Makes a call by running a container."""

import asyncio
import socket
import struct
import uuid
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, TypeVar

from lyftctl.actions.call.container_config import container_config
from lyftctl.actions.call.container_options import NETWORK_UNDER_EGRESS, ContainerOptions
from lyftctl.actions.call.container_reaper import reaper_for
from lyftctl.actions.call.docker import NOT_FOUND, Daemon, DaemonUnreachable, Rejected
from lyftctl.actions.call.remnants import pull_note
from lyftctl.model.errors import EventError, JobBlocked, LyftError
from lyftctl.model.ledger import Event
from lyftctl.model.secrets import scrub
from lyftctl.sdk.delivery.attempts import Refused, Retryable
from lyftctl.sdk.options import spell_duration
from lyftctl.sdk.step_context import StepContext

FRAME = struct.Struct(">BxxxI")
"""Before each piece of output: which stream it is from, and its length."""
STDOUT = 1
KEPT_BYTES, QUOTED_CHARACTERS = 64 * 1024, 500
"""Of stderr. Far more is kept than quoted, so that a secret is masked before the cut can split it."""
ROOT_USERS = ("", "0", "root")

Answer = TypeVar("Answer")


class ContainerRunner:
    def __init__(
        self, options: ContainerOptions, context: StepContext, timeout: float, max_bytes: int
    ) -> None:
        self._options, self._context, self._timeout, self._max_bytes = options, context, timeout, max_bytes
        self._daemon = Daemon(str(options.daemon))
        # One thread, so that a removal always comes after the creation that a timeout gave up on.
        self._thread = ThreadPoolExecutor(1)
        self._image: dict[str, Any] | None = None
        self._container: str | None = None
        """The one that may exist."""

    async def call(self, body: bytes, key: str, event: Event) -> bytes:
        if self._options.has_network() and self._context.egress is not None:
            raise JobBlocked(NETWORK_UNDER_EGRESS)
        try:
            await self._remove()
            image = self._image = self._image or await self._get_image()
            config = container_config(self._options, self._context, key, image)
            return await self._in_new_container(config, body)
        except DaemonUnreachable as error:
            raise Refused(str(error)) from None
        except Rejected as error:
            self._image = None
            raise JobBlocked(scrub(f"Docker cannot run {self._options.image}: {error}")) from None

    async def _ask(self, request: Callable[..., Answer], *arguments: Any) -> Answer:
        return await asyncio.wrap_future(self._thread.submit(request, *arguments))

    async def _get_image(self) -> dict[str, Any]:
        """Outside the timeouts, which are sized for a call and not for a download."""
        name = self._options.image
        image = await self._ask(self._daemon.image, name)
        if not image and self._options.may_pull(self._context.egress):
            self._context.waiting(f"pulling the image {name}")
            try:
                await self._ask(self._daemon.pull, name)
            finally:
                self._context.waiting(None)
            if image := await self._ask(self._daemon.image, name):
                self._context.notes[pull_note(name, image["Id"])] = 1  # several slots may share one pull
        if not image:
            raise JobBlocked(f"the Docker daemon lacks the image {name}; run `docker pull {name}`")
        return image

    async def _in_new_container(self, config: dict[str, Any], body: bytes) -> bytes:
        name = self._container = f"lyftctl-{self._context.step}-{uuid.uuid4().hex[:16]}"
        reaper_for(self._daemon.address).watch(name)
        try:
            async with _within(self._timeout, "the call"):
                await self._ask(self._daemon.create, name, config)
                return await self._run(name, body)
        except Rejected as error:
            if error.status == NOT_FOUND and name in str(error):
                raise Retryable("the container was removed while it ran") from None
            raise
        finally:
            with suppress(LyftError):  # the next call tries again, and so does the reaper
                await asyncio.shield(self._remove())

    async def _remove(self) -> None:
        if name := self._container:
            await self._ask(self._daemon.remove, name)
            reaper_for(self._daemon.address).forget(name)
            self._container = None if self._container == name else self._container

    async def _run(self, name: str, body: bytes) -> bytes:
        io = self._options.io
        if io.input_path and io.output_path:
            await self._ask(self._place_files, name, body, io.input_path, io.output_path)
        with closing(await self._ask(self._daemon.attach, name)) as connection:
            await self._ask(self._daemon.start, name)
            async with _within(self._options.timeout, "the container"):
                reply, said = await self._converse(connection, body)
                await self._succeed(name, said)
        if io.output_path:
            reply = await self._ask(self._daemon.read, name, io.output_path, self._max_bytes)
        if not reply:
            raise EventError(f"the container wrote nothing to {io.output_path or 'stdout'}{_quote(said)}")
        return reply

    def _place_files(self, name: str, body: bytes, input_path: str, output_path: str) -> None:
        # The output's folder may be root's, where no other user could make the file.
        if self._daemon.inspect(name)["Config"]["User"].partition(":")[0] not in ROOT_USERS:
            self._daemon.write(name, output_path, b"")
        self._daemon.write(name, input_path, body + b"\n")

    async def _converse(self, connection: socket.socket, body: bytes) -> tuple[bytes, bytes]:
        """The reply on stdout, and the end of whatever else it printed."""
        connection.setblocking(False)
        stdio = self._options.io.mode == "stdio"
        reply, said = bytearray(), bytearray()
        # Side by side, or a container that answers as it reads would fill the socket and wait for ever.
        feeding = asyncio.create_task(_feed(connection, body + b"\n")) if stdio else None
        try:
            while header := await _receive(connection, FRAME.size):
                stream, size = FRAME.unpack(header)
                (reply if stdio and stream == STDOUT else said).extend(await _receive(connection, size))
                del said[:-KEPT_BYTES]
                if len(reply) > self._max_bytes:
                    raise EventError(f"the reply is larger than `max-size-bytes` ({self._max_bytes:,})")
        finally:
            if feeding:
                feeding.cancel()
                await asyncio.wait([feeding])
        return bytes(reply), bytes(said)

    async def _succeed(self, name: str, said: bytes) -> None:
        """Waits for the container to exit, and raises unless it did so with 0."""
        while (state := (await self._ask(self._daemon.inspect, name))["State"])["Running"]:
            await asyncio.sleep(0.02)
        if state["Status"] != "exited":
            raise Retryable("the container was removed while it ran")
        if state["ExitCode"] and state["OOMKilled"]:
            raise EventError(f"the container needed more than `resources.memory`{_quote(said)}")
        if state["ExitCode"]:
            raise EventError(f"the container exited with status {state['ExitCode']}{_quote(said)}")


@asynccontextmanager
async def _within(seconds: float | None, what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Retryable(f"{what} ran past its timeout of {spell_duration(seconds or 0)}") from None


async def _feed(connection: socket.socket, data: bytes) -> None:
    with suppress(OSError):  # it need not read its input
        await asyncio.get_running_loop().sock_sendall(connection, data)
        connection.shutdown(socket.SHUT_WR)


async def _receive(connection: socket.socket, size: int) -> bytes:
    """That many bytes, or none if the output ends first."""
    data, loop = b"", asyncio.get_running_loop()
    with suppress(ConnectionError):  # how it ends when input was left unread
        while len(data) < size and (piece := await loop.sock_recv(connection, size - len(data))):
            data += piece
    return data if len(data) == size else b""


def _quote(said: bytes) -> str:
    text = " ".join(scrub(said.decode(errors="replace")).split())
    return f": {text[-QUOTED_CHARACTERS:]}" if text else ""
