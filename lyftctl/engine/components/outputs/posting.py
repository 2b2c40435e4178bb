"""Sends one committed batch until the destination has taken or rejected each of its events."""

import asyncio
from collections.abc import Coroutine
from itertools import count
from typing import Any

from lyftctl.clients import http
from lyftctl.engine.components.base import StepContext
from lyftctl.engine.components.outputs.http_post import HttpPost
from lyftctl.engine.pipeline.batch import Batch, Failure, attempt
from lyftctl.engine.pipeline.parcels import json_lines
from lyftctl.model import event_json, fields
from lyftctl.model.errors import JobBlocked
from lyftctl.model.limits import MIB

FORBIDDEN = 403
CONTENT_TYPES = {"json-lines": "application/x-ndjson", "array": "application/json"}


class Poster:
    def __init__(self, options: HttpPost, context: StepContext) -> None:
        self._options, self._context = options, context
        self._loop = asyncio.new_event_loop()
        self._connection = http.Connection(context.egress)
        self._held_by: str | None = None

    def send(self, batch: Batch, key: str) -> list[Failure | None]:
        if self._options.run_field:
            mark = fields.setter(self._options.run_field)
            answers = attempt(lambda event: mark(event, self._context.run_id), batch.events)
            lines = [it if isinstance(it, Failure) else event_json.encode(it) for it in answers]
        else:
            lines = list(json_lines(batch))
        sound = [line for line in lines if isinstance(line, bytes)]
        verdicts = iter(self._loop.run_until_complete(self._deliver(sound, key)) if sound else ())
        return [line if isinstance(line, Failure) else next(verdicts) for line in lines]

    async def _deliver(self, lines: list[bytes], key: str) -> list[Failure | None]:
        """The halves' keys follow from the whole's, so they too are the same after a restart."""
        rejection = await self._post_until_answered(lines, key)
        if rejection is None:
            return [None] * len(lines)
        if len(lines) == 1:
            return [Failure(f"the destination {rejection}")]
        half = len(lines) // 2
        return await self._deliver(lines[:half], f"{key}a") + await self._deliver(lines[half:], f"{key}b")

    async def _post_until_answered(self, lines: list[bytes], key: str) -> str | None:
        """Returns why they were rejected, if they were."""
        for failures in count(1):
            retry_after = None
            try:
                response = await self._with_pulse(self._post(lines, key))
            except http.Unreachable as error:
                self._held_by = f"holding its events: the destination {error}"
            except JobBlocked as error:
                self._held_by = f"holding its events: {error}"
            else:
                if response.ok or response.status in self._options.reject_on_status:
                    break
                self._held_by = f"holding its events: the destination {response.summary()}"
                if response.status == FORBIDDEN:
                    self._held_by += "; if only some events get 403, add it to `reject-on-status`"
                retry_after = response.retry_after
            self._context.waiting(self._held_by)
            await asyncio.sleep(self._options.backoff.delay(failures, retry_after))
        self._held_by = None
        self._context.waiting(None)
        return None if response.ok else response.summary()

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
