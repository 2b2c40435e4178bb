"""Takes a step's committed batches to its sender."""

import asyncio
from dataclasses import replace
from typing import Any

from lyftctl.codecs.decoding import decode
from lyftctl.engine.delivery.isolation import Isolator
from lyftctl.engine.delivery.outbox import HOLDING
from lyftctl.model.errors import JobBlocked
from lyftctl.sdk.batch import Batch, Failure, Transform, Turn
from lyftctl.sdk.component import SenderOutput, StepContext
from lyftctl.sdk.delivery.attempts import Refused, Retryable


class Courier:
    def __init__(self, output: SenderOutput, render: Transform | None, context: StepContext) -> None:
        self._sender, self._render, self._context = output.sender(context), render or Batch.lines, context
        self._loop = asyncio.new_event_loop()
        self._isolator = Isolator(self._attempt, self._look_ahead, self._report, output.batching().backoff)
        self._held_by: str | None = None
        self._rejected: dict[int, Failure] = {}
        self._delivery: asyncio.Task[list[Failure | None]] | None = None
        """It outlives a call of `send` that puts its batch off, and goes on in the next."""
        self._last_key: str | None = None

    def send(self, batch: Batch, key: str, turn: Turn) -> list[Failure | None] | None:
        """Returns None to put the batch off."""
        self._context.waiting(self._held_by)
        if turn.after not in (None, self._last_key):
            return None
        self._turn = turn
        if not self._delivery:
            self._items = self._items_of(batch)
            self._delivery = self._loop.create_task(self._isolator.deliver(_sound(self._items), key))
            self._delivery.add_done_callback(lambda _: self._loop.stop())
        self._loop.run_forever()
        if not self._delivery.done():
            return None
        verdicts = iter(self._delivery.result())
        self._delivery, self._last_key = None, key
        return [
            it if isinstance(it, Failure) else next(verdicts) or self._rejected.pop(id(it), None)
            for it in self._items
        ]

    def _items_of(self, batch: Batch) -> list[Any]:
        rows = zip(self._render(batch), batch.events, batch.rows, strict=True)
        return [it if isinstance(it, Failure) else (it, event, batch.table, row) for it, event, row in rows]

    async def _look_ahead(self) -> list[tuple[list[Any], str]]:
        if self._turn.wants_more:  # later events may be waiting for this very worker
            self._loop.stop()
            await asyncio.sleep(0)
        return [
            (_sound(self._items_of(decode(it, self._context.run_id)[0])), str(it.batch_key))
            for it in self._turn.behind
        ]

    async def _attempt(self, items: list[Any], key: str) -> None:
        table = replace(items[0][2], raw=list(items[0][2].raw))
        for line, _, _, row in items:
            table.raw[row] = line
        task = asyncio.ensure_future(
            self._sender.send(Batch([it[1] for it in items], [it[3] for it in items], table), key)
        )
        while not task.done():  # a slow answer within the timeout is not a stall
            self._context.waiting(self._held_by)
            await asyncio.wait([task], timeout=1)
        try:
            verdicts = task.result()
        except JobBlocked as error:
            raise Refused(str(error)) from error
        for item, verdict in zip(items, verdicts, strict=True):
            if isinstance(verdict, Retryable):
                raise verdict
            if verdict:
                self._rejected[id(item)] = verdict

    def _report(self, error: Retryable | None) -> None:
        self._held_by = f"{HOLDING}: {error}{error.hint and '; '}{error.hint}" if error else None
        self._context.waiting(self._held_by)


def _sound(items: list[Any]) -> list[Any]:
    return [it for it in items if not isinstance(it, Failure)]
