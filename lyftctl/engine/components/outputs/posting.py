"""Posts the events of a committed batch, and says what each answer means."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn

from lyftctl.clients import http
from lyftctl.engine.calls.runner import Refused, Retryable
from lyftctl.engine.components.base import StepContext
from lyftctl.engine.components.outputs.http_post import HttpPost
from lyftctl.engine.components.outputs.isolation import Isolator
from lyftctl.engine.pipeline.batch import Batch, Failure, attempt
from lyftctl.engine.pipeline.parcels import json_lines
from lyftctl.model import event_json, fields
from lyftctl.model.errors import EventError, JobBlocked
from lyftctl.model.limits import MIB

ABOUT_THE_DESTINATION = frozenset([*range(400), 401, 429, 503])
"""Statuses that say nothing of the events."""
CONTENT_TYPES = {"json-lines": "application/x-ndjson", "array": "application/json"}


class Poster:
    def __init__(self, options: HttpPost, context: StepContext) -> None:
        self._options, self._context = options, context
        self._loop = asyncio.new_event_loop()
        self._connection = http.Connection(context.egress)
        self._isolator = Isolator(self._attempt, options.backoff)
        self._held_by: str | None = None

    def send(self, batch: Batch, key: str) -> list[Failure | None]:
        if self._options.run_field:
            mark = fields.setter(self._options.run_field)
            answers = attempt(lambda event: mark(event, self._context.run_id), batch.events)
            lines = [it if isinstance(it, Failure) else event_json.encode(it) for it in answers]
        else:
            lines = list(json_lines(batch))
        sound = [line for line in lines if isinstance(line, bytes)]
        verdicts = iter(self._loop.run_until_complete(self._isolator.deliver(sound, key)) if sound else ())
        self._report(None)
        return [line if isinstance(line, Failure) else next(verdicts) for line in lines]

    async def _attempt(self, lines: list[bytes], key: str) -> None:
        """Makes one request, and raises what the isolator needs to know of its failure."""
        try:
            response = await self._with_pulse(self._post(lines, key))
        except http.Unreachable as error:
            kind = Refused if isinstance(error, http.NotConnected) else Retryable
            self._hold(kind(f"the destination {error}"))
        except JobBlocked as error:
            self._hold(Refused(str(error)))
        if response.ok:
            self._report(None)
            return
        status, reason = response.status, f"the destination {response.summary()}"
        if status in self._options.reject_on_status:
            self._report(None)
            raise EventError(reason)
        if status in ABOUT_THE_DESTINATION:
            self._hold(Refused(reason, response.retry_after))
        way_out = f"; if these events are the cause, add {status} to `reject-on-status`"
        self._hold(Retryable(reason, response.retry_after), way_out)

    def _hold(self, error: Retryable, way_out: str = "") -> NoReturn:
        self._report(f"holding its events: {error}{way_out}")
        raise error

    def _report(self, cause: str | None) -> None:
        self._held_by = cause
        self._context.waiting(cause)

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
                "post", url, headers, body, timeout=options.timeout, max_bytes=MIB
            )
        except http.BadReply as error:  # only the status matters here
            return http.Response(error.status, {}, b"")
