"""Which event a process is working on, kept where its parent can see it after a stall or a crash."""

from collections.abc import Iterator
from time import monotonic

from lyftctl.engine.pipeline.batch import Batch
from lyftctl.model.ledger import Event

TIME, ROW, LINE = range(3)
BYTES = 3 * 8

place = memoryview(bytearray(BYTES)).cast("d")
"""A worker puts shared memory here."""


def announced(batch: Batch) -> Iterator[Event]:
    """The batch's events. Each is noted as it is handed out."""
    cells, lines = place, batch.table.lines
    for event, row in zip(batch.events, batch.rows, strict=True):
        cells[ROW], cells[LINE], cells[TIME] = row, lines[row], monotonic()
        yield event
