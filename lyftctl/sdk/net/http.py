"""One HTTP request at a time, with a total deadline and a bound on the reply.

It uses httpx's transport without its client, so there are no redirects, cookies or proxies.
"""

import asyncio
import base64
import ssl
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpx

from lyftctl.model import secrets
from lyftctl.model.errors import JobBlocked
from lyftctl.model.release import __version__
from lyftctl.sdk.net import urls
from lyftctl.sdk.net.tls import Stored, context, explain
from lyftctl.sdk.net.urls import Egress

LONGEST_RETRY_AFTER = 3600
EXCERPT = 200


class Unreachable(Exception):
    """No whole reply came. Trying again may help."""


class NotConnected(Unreachable):
    """Nothing was sent, so the request is not the cause."""


class BadReply(Exception):
    """A reply came that cannot be used."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """As it came, so it may hold a secret."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> float | None:
        value = self.headers.get("retry-after", "").strip()
        with suppress(ValueError, OverflowError):
            seconds = int(value) if value.isdigit() else _http_date(value) - time.time()
            return min(max(seconds, 0), LONGEST_RETRY_AFTER)
        return None

    def summary(self) -> str:
        """The status and the start of the body. It is scrubbed before it is cut, to leave no half secret."""
        text = " ".join(secrets.scrub(self.body.decode(errors="replace")).split())[:EXCERPT]
        redirect = " (redirects are not followed)" if 300 <= self.status < 400 else ""
        return f"answered {self.status}{redirect}" + (f": {text}" if text else "")


def _http_date(text: str) -> float:
    """Every HTTP date is in UTC, though its asctime form names no zone."""
    moment = parsedate_to_datetime(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@lru_cache(maxsize=64)
def _parse(url: str) -> tuple[httpx.URL, str]:
    """The parsed URL, and its `host:port`."""
    if not (fault := urls.fault(url)):
        with suppress(httpx.InvalidURL, ValueError):
            target = httpx.URL(url)
            return target, urls.host_and_port(str(target))
    cause = f": {fault}" if fault else ""
    raise JobBlocked(f"once its secrets are filled in, the URL is not a valid http or https one{cause}")


class Connection:
    """Use one for each concurrent request, always on one event loop: a shared pool is far slower."""

    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._transport: httpx.AsyncHTTPTransport | None = None
        self._context: ssl.SSLContext | None = None
        self._answered = False
        """Whether the server has ever answered, and so has accepted this context."""

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        timeout: float,
        max_bytes: int,
        tls: Stored = None,
    ) -> Response:
        """`url` and `headers` have been through `fill`. Raises JobBlocked where the set-up is at fault."""
        request = self._build(method, url, headers, body)
        if tls and request.url.scheme != "https":
            raise JobBlocked(urls.TLS_NEEDS_HTTPS)
        transport = await self._transport_for(context(tls))
        try:
            async with asyncio.timeout(timeout):
                reply = await transport.handle_async_request(request)
                self._answered = True
                try:
                    return Response(reply.status_code, reply.headers, await _read(reply, max_bytes))
                finally:
                    await reply.aclose()
        except TimeoutError:
            raise Unreachable(f"gave no answer within {timeout:g}s") from None
        except httpx.LocalProtocolError:  # its message would show the header's value
            raise JobBlocked("a header holds a character that HTTP does not allow") from None
        except (httpx.TransportError, OSError) as error:
            raise self._failure(error, request.url) from None

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def _transport_for(self, wanted: ssl.SSLContext) -> httpx.AsyncHTTPTransport:
        """Replaces the transport once a certificate is renewed, since an open connection keeps the old."""
        if self._transport is None or wanted is not self._context:
            await self.close()
            self._transport = httpx.AsyncHTTPTransport(verify=wanted, trust_env=False)
            self._context, self._answered = wanted, False
        return self._transport

    def _failure(self, error: Exception, url: httpx.URL) -> Unreachable:
        refusal = explain(error)
        message = secrets.scrub(f"cannot be reached: {refusal or str(error) or type(error).__name__}")
        if refusal or isinstance(error, httpx.ConnectError):
            return NotConnected(message)
        # In TLS 1.3 a client's certificate is judged after the handshake, and many servers just hang up.
        if url.scheme == "https" and not self._answered:
            message += " (if it requires a client certificate, check `tls.cert` and `tls.key`)"
        return Unreachable(message)

    def _build(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> httpx.Request:
        target, address = _parse(url)
        if refused := urls.refusal(address, self._egress):
            raise JobBlocked(refused)
        sent = httpx.Headers({"User-Agent": f"lyftctl/{__version__}", "Accept-Encoding": "gzip"}, "utf-8")
        if target.userinfo:
            pair = f"{target.username}:{target.password}"
            secrets.remember(pair)
            sent["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        sent.update(httpx.Headers(dict(headers), "utf-8"))
        return httpx.Request(method.upper(), target, headers=sent, content=body)


def fill(url: str, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The URL and the headers, with the current value of each secret filled in."""
    return urls.fill(url), {name: secrets.fill(value) for name, value in headers.items()}


async def _read(reply: httpx.Response, max_bytes: int) -> bytes:
    """Reads and inflates a body up to a limit. httpx would inflate each piece whole, however large."""
    packed = reply.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    inflater, body = zlib.decompressobj(zlib.MAX_WBITS | 32), bytearray()
    async for piece in reply.aiter_raw():
        try:
            body += inflater.decompress(piece, max_bytes + 1 - len(body)) if packed else piece
        except zlib.error as error:
            raise BadReply(f"sent a damaged compressed body: {error}", reply.status_code) from None
        if len(body) > max_bytes or len(inflater.unused_data) > max_bytes:
            raise BadReply(f"sent more than the limit of {max_bytes:,} bytes", reply.status_code)
    if packed and body and not inflater.eof:
        raise BadReply("sent a compressed body that is cut short", reply.status_code)
    return bytes(body)
