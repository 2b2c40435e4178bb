"""Remembers which events were replayed, in bounded memory, to tell how many of them failed again."""

import sqlite3
from collections.abc import Iterable

from lyftctl.model.ledger import Origin

SCHEMA = """
PRAGMA cache_size = -16384;
PRAGMA journal_mode = OFF;
CREATE TABLE events (lineage INTEGER PRIMARY KEY, replayed INTEGER, failed INTEGER);
"""


class Lineages:
    def __init__(self) -> None:
        self.total = 0
        self._db = sqlite3.connect("")  # it moves to a temporary file once it outgrows its cache
        self._db.executescript(SCHEMA)

    def add(self, origin: Origin) -> None:
        self.total += 1
        self._db.execute(
            "INSERT INTO events VALUES (?, 1, 0) ON CONFLICT (lineage) DO UPDATE SET replayed = replayed + 1",
            [_lineage(origin, origin.child)],
        )

    def count_among(self, failures: Iterable[Origin]) -> int:
        """How many of the events are among these, themselves or by what was made of them."""
        blame = "UPDATE events SET failed = failed + 1 WHERE lineage = ?"
        for origin in failures:
            child = origin.child
            while not self._db.execute(blame, [_lineage(origin, child)]).rowcount and child:
                child = child.rpartition("/")[0]
        return int(self._db.execute("SELECT total(min(replayed, failed)) FROM events").fetchone()[0])

    def close(self) -> None:
        self._db.close()


def _lineage(origin: Origin, child: str) -> int:
    return hash((origin.input, origin.generation, origin.line, child))
