"""Which event a process is working on, kept where its parent can see it after a stall or a crash."""

from collections.abc import Callable, Iterator
from time import monotonic

from lyftctl.model.ledger import Event
from lyftctl.sdk.batch import Batch

TIME, ROW, LINE = range(3)
BYTES = 3 * 8
SLACK_SECONDS = 0.1

place = memoryview(bytearray(BYTES)).cast("d")
"""A worker puts shared memory here."""


def announced(batch: Batch, wind_timer: Callable[[], object] = lambda: None) -> Iterator[Event]:
    """The batch's events. Each is noted as it is handed out.

    A system call for each would be dear, so `wind_timer` is called only if it last was SLACK_SECONDS ago.
    """
    cells, lines, due = place, batch.table.lines, 0.0
    for event, row in zip(batch.events, batch.rows, strict=True):
        if (now := monotonic()) > due:
            wind_timer()
            due = now + SLACK_SECONDS
        cells[ROW], cells[LINE], cells[TIME] = row, lines[row], now
        yield event
