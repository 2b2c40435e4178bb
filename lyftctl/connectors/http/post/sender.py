"""Posts the events of a committed batch, and says what each answer means."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from lyftctl.codecs.decoding import decode
from lyftctl.connectors.http.post.output import HttpPost
from lyftctl.engine.delivery.isolation import Isolator
from lyftctl.engine.delivery.outbox import HOLDING
from lyftctl.engine.pipeline.payloads import json_lines
from lyftctl.model import event_json, fields
from lyftctl.model.errors import EventError, JobBlocked
from lyftctl.model.limits import MIB
from lyftctl.sdk.attempts import Refused, Retryable
from lyftctl.sdk.batch import Batch, Failure, Turn, attempt
from lyftctl.sdk.component import StepContext
from lyftctl.sdk.net import http

ABOUT_THE_DESTINATION = frozenset([*range(400), 401, 429, 503])
"""Statuses that say nothing of the events."""
CONTENT_TYPES = {"json-lines": "application/x-ndjson", "array": "application/json"}


class _Ambiguous(Retryable):
    """A status that may be the fault of the events or of the destination."""

    def __init__(self, reason: str, response: http.Response) -> None:
        super().__init__(reason, response.retry_after)
        self.status = response.status


class Poster:
    def __init__(self, options: HttpPost, context: StepContext) -> None:
        self._options, self._context = options, context
        self._loop = asyncio.new_event_loop()
        self._connection = http.Connection(context.egress)
        self._tls = options.tls.stored() if options.tls else None
        self._isolator = Isolator(self._attempt, self._look_ahead, self._report, options.backoff)
        self._held_by: str | None = None
        self._delivery: asyncio.Task[list[Failure | None]] | None = None
        """It outlives a call of `send` that puts its batch off, and goes on in the next."""
        self._last_key: str | None = None

    def send(self, batch: Batch, key: str, turn: Turn) -> list[Failure | None] | None:
        self._context.waiting(self._held_by)
        if turn.after not in (None, self._last_key):
            return None
        self._turn, lines = turn, self._lines(batch)
        if not self._delivery:
            self._delivery = self._loop.create_task(self._isolator.deliver(_sound(lines), key))
            self._delivery.add_done_callback(lambda _: self._loop.stop())
        self._loop.run_forever()
        if not self._delivery.done():
            return None
        verdicts = iter(self._delivery.result())
        self._delivery, self._last_key = None, key
        return [line if isinstance(line, Failure) else next(verdicts) for line in lines]

    def _lines(self, batch: Batch) -> list[bytes | Failure]:
        if not self._options.run_field:
            return list(json_lines(batch))
        mark = fields.setter(self._options.run_field)
        answers = attempt(lambda event: mark(event, self._context.run_id), batch.events)
        return [it if isinstance(it, Failure) else event_json.encode(it) for it in answers]

    async def _look_ahead(self) -> list[tuple[list[bytes], str]]:
        if self._turn.wants_more:  # later events may be waiting for this very worker
            self._loop.stop()
            await asyncio.sleep(0)
        return [
            (_sound(self._lines(decode(it, self._context.run_id)[0])), str(it.batch_key))
            for it in self._turn.behind
        ]

    async def _attempt(self, lines: list[bytes], key: str) -> None:
        """Makes one request, and raises what the isolator needs to know of its failure."""
        try:
            response = await self._with_pulse(self._post(lines, key))
        except http.Unreachable as error:
            kind = Refused if isinstance(error, http.NotConnected) else Retryable
            raise kind(f"the destination {error}") from error
        except JobBlocked as error:
            raise Refused(str(error)) from error
        if response.ok:
            return
        reason = f"the destination {response.summary()}"
        if response.status in self._options.reject_on_status:
            raise EventError(reason)
        if response.status in ABOUT_THE_DESTINATION:
            raise Refused(reason, response.retry_after)
        raise _Ambiguous(reason, response)

    def _report(self, error: Retryable | None) -> None:
        way_out = ""
        if isinstance(error, _Ambiguous):
            way_out = f"; if these events are the cause, add {error.status} to `reject-on-status`"
        self._held_by = f"{HOLDING}: {error}{way_out}" if error else None
        self._context.waiting(self._held_by)

    async def _with_pulse(self, request: Coroutine[Any, Any, http.Response]) -> http.Response:
        """A slow answer within the timeout is not a stall."""
        task = asyncio.ensure_future(request)
        while not task.done():
            self._context.waiting(self._held_by)
            await asyncio.wait([task], timeout=1)
        return task.result()

    async def _post(self, lines: list[bytes], key: str) -> http.Response:
        options = self._options
        url, given = http.fill(options.url, options.headers)
        headers = {"content-type": CONTENT_TYPES[options.format], "idempotency-key": key}
        headers |= {name.lower(): value for name, value in given.items()}
        body = b"[" + b",".join(lines) + b"]" if options.format == "array" else b"\n".join([*lines, b""])
        try:
            return await self._connection.request(
                "post", url, headers, body, timeout=options.timeout, max_bytes=MIB, tls=self._tls
            )
        except http.BadReply as error:  # only the status matters here
            return http.Response(error.status, {}, b"")


def _sound(lines: list[bytes | Failure]) -> list[bytes]:
    return [line for line in lines if isinstance(line, bytes)]
