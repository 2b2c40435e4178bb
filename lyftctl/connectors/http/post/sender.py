"""Posts a batch, and says what the answer means."""

import gzip

from lyftctl.connectors.http.post.options import PostOptions
from lyftctl.model.errors import EventError
from lyftctl.model.limits import MIB
from lyftctl.sdk.batch import Batch
from lyftctl.sdk.delivery.attempts import Refused, Retryable
from lyftctl.sdk.net import http
from lyftctl.sdk.net.urls import Egress
from lyftctl.sdk.sender import Sender, Verdict

ABOUT_THE_DESTINATION = frozenset([*range(400), 401, 429, 503])
"""Statuses that say nothing of the events."""
CONTENT_TYPES = {"json-lines": "application/x-ndjson", "array": "application/json"}
GZIP_LEVEL = 3
"""Higher levels take several times as long, and shrink logs little more."""


class Poster(Sender):
    def __init__(self, options: PostOptions, egress: Egress) -> None:
        self._options, self._connection = options, http.Connection(egress)
        self._tls = options.tls.stored() if options.tls else None

    async def send(self, batch: Batch, key: str) -> list[Verdict]:
        try:
            response = await self._post(batch.lines(), key)
        except http.Unreachable as error:
            kind = Refused if isinstance(error, http.NotConnected) else Retryable
            raise kind(f"the destination {error}") from error
        if response.ok:
            return [None] * len(batch)
        reason = f"the destination {response.summary()}"
        if response.status in self._options.reject_on_status:
            raise EventError(reason)
        if response.status in ABOUT_THE_DESTINATION:
            raise Refused(reason, response.retry_after)
        hint = f"if these events are the cause, add {response.status} to `reject-on-status`"
        raise Retryable(reason, response.retry_after, hint)

    async def close(self) -> None:
        await self._connection.close()

    async def _post(self, lines: list[bytes], key: str) -> http.Response:
        options = self._options
        url, given = http.fill(options.url, options.headers)
        headers = {"content-type": CONTENT_TYPES[options.format], "idempotency-key": key}
        headers |= {name.lower(): value for name, value in given.items()}
        body = b"[" + b",".join(lines) + b"]" if options.format == "array" else b"\n".join([*lines, b""])
        if options.compression:  # with no time in it, so that a repeat has the same bytes
            body, headers["content-encoding"] = gzip.compress(body, GZIP_LEVEL, mtime=0), "gzip"
        try:
            return await self._connection.request(
                "post", url, headers, body, timeout=options.timeout, max_bytes=MIB, tls=self._tls
            )
        except http.BadReply as error:  # only the status matters here
            return http.Response(error.status, {}, b"")
