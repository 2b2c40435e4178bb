"""One connection's requests and answers. h11 does the parsing."""

import asyncio
import hmac
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass
from http import HTTPStatus

import h11
import msgspec

from lyftctl.connectors.http.server import bodies
from lyftctl.connectors.http.server.bodies import Refusal
from lyftctl.connectors.http.server.inbox import Inbox
from lyftctl.connectors.http.server.shares import Share
from lyftctl.model import secrets
from lyftctl.model.errors import JobBlocked

HEAD_SECONDS, BODY_SECONDS, LINGER_SECONDS = 10, 60, 5
READ_BYTES = 64 * 1024
RETRY = ("Retry-After", "1")
EXTRA_HEADERS = {401: ("WWW-Authenticate", "Bearer"), 405: ("Allow", "POST"), 429: RETRY, 503: RETRY}
COMPRESSED = {b"identity": False, b"gzip": True, b"x-gzip": True}
SCHEME_AND_HOST = re.compile(rb"\Ahttps?://[^/?#]+", re.I)


@dataclass(frozen=True)
class Rules:
    path: str
    token: str | None
    """A reference to a secret."""
    max_body_bytes: int
    source_ip_field: str | None


class Conversation:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        ip: str,
        rules: Rules,
        inbox: Inbox,
        place: Share,
    ) -> None:
        self._reader, self._writer, self._rules, self._inbox = reader, writer, rules, inbox
        self._place = place
        self._add = {rules.source_ip_field: ip} if rules.source_ip_field else {}
        self._http = h11.Connection(h11.SERVER)
        self._wants_body = True

    async def exchange(self, last: bool) -> bool:
        """Answers one request. Returns whether the connection can take another."""
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                request = await self._next()
            if not isinstance(request, h11.Request):
                return False
            self._wants_body = request.method != b"HEAD"
            status, answer = 200, await self._accept(request)
        except Refusal as refusal:
            status, answer = refusal.status, {"error": str(refusal)}
        except h11.RemoteProtocolError as error:  # its text may quote the token
            status, answer = error.error_status_hint, {"error": "the request is not valid HTTP"}
        unread = self._http.their_state not in (h11.DONE, h11.MUST_CLOSE)
        async with asyncio.timeout(LINGER_SECONDS):
            await self._answer(status, answer, close=last or unread)
            # Closing on a sender that is still sending would reset the connection, and lose it the answer.
            while unread and await self._reader.read(READ_BYTES):
                pass
        if again := self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        return again

    async def _accept(self, request: h11.Request) -> dict[str, object]:
        headers = dict(request.headers)
        self._check_sender(headers)
        self._check_request(request, headers)
        await self._place.make_room(length := int(headers.get(b"content-length", 0)))
        self._inbox.check_room(length)
        data, count = await self._events(COMPRESSED[_encoding(headers)])
        await self._place.make_room(len(data))
        with self._place.excused():
            repeat = count and not await self._inbox.deliver(data, headers.get(b"idempotency-key"), self._add)
        return {"accepted": count, "repeat": bool(repeat)}

    def _check_sender(self, headers: dict[bytes, bytes]) -> None:
        if b"origin" in headers:  # any page that a browser shows could otherwise post to loopback
            raise Refusal(403, "requests from web pages, which have an Origin header, are refused")
        if self._rules.token:
            try:
                token = secrets.fill(self._rules.token).encode(errors="surrogateescape")
            except JobBlocked:
                raise Refusal(503, "the job cannot read its token") from None
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(given.strip(), token) or scheme.lower() != b"bearer":
                raise Refusal(401, "expected `Authorization: Bearer` with the token")

    def _check_request(self, request: h11.Request, headers: dict[bytes, bytes]) -> None:
        if _path(request.target) != self._rules.path.encode():
            raise Refusal(404, "no such path")
        if request.method != b"POST":
            raise Refusal(405, "expected POST")
        if _encoding(headers) not in COMPRESSED:
            raise Refusal(415, "the only Content-Encoding is gzip")
        if int(headers.get(b"content-length", 0)) > self._rules.max_body_bytes:
            raise bodies.too_large(self._rules.max_body_bytes)

    async def _events(self, compressed: bool) -> tuple[bytes, int]:
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body, limit = bytearray(), self._rules.max_body_bytes
        with ExitStack() as held:
            async for block in self._blocks():
                if len(body) + len(block) > limit:
                    raise bodies.too_large(limit)
                await self._place.make_room(len(block))
                held.enter_context(self._place.holding(len(block)))
                body += block
        return bodies.json_lines(bodies.inflate(bytes(body), limit) if compressed else bytes(body))

    async def _blocks(self) -> AsyncIterator[bytearray]:
        """The body in pieces of a useful size, however small the ones that it is sent in."""
        block, deadline = bytearray(), asyncio.get_running_loop().time() + BODY_SECONDS
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    while len(block) < READ_BYTES and isinstance(event := await self._next(), h11.Data):
                        block += event.data
            except TimeoutError:
                raise Refusal(408, f"the body took more than {BODY_SECONDS}s to arrive") from None
            yield block
            if self._http.their_state is not h11.SEND_BODY:
                return
            block = bytearray()

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(data := await self._reader.read(READ_BYTES))
            self._place.heard(len(data))
        return event

    async def _answer(self, status: int, answer: dict[str, object], close: bool) -> None:
        body = msgspec.json.encode(answer) + b"\n"
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        headers += [EXTRA_HEADERS[status]] if status in EXTRA_HEADERS else []
        headers += [("Connection", "close")] if close else []
        head = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        self._send(head, h11.Data(body if self._wants_body else b""), h11.EndOfMessage())
        await self._writer.drain()

    def _send(self, *events: h11.Event) -> None:
        self._writer.write(b"".join(self._http.send(event) or b"" for event in events))


def _path(target: bytes) -> bytes:
    """A sender that is set up for a proxy gives the whole URL, which RFC 9112 has a server accept."""
    return SCHEME_AND_HOST.sub(b"", target).partition(b"?")[0] or b"/"


def _encoding(headers: dict[bytes, bytes]) -> bytes:
    return headers.get(b"content-encoding", b"").lower() or b"identity"
