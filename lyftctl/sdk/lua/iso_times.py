"""ISO 8601 times, as scripts and the `time` action both read them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso_reader(place: Callable[[datetime], datetime]) -> Callable[[str], datetime]:
    """A reader of ISO 8601 times, which raises ValueError for other text.

    `place` gives a zone to a time that has none.
    """
    # By itself, fromisoformat takes some epoch numbers for dates, and the 10.5 of `T10.5` for 10:00.
    is_iso = re.compile(r"[0-9]{4}-[0-9-]{5}(?:$|[Tt ][0-9:]{5}(?![.,]))|[0-9]{8}T[0-9]{6}").match

    def read(text: str) -> datetime:
        if not is_iso(text):
            raise ValueError
        time = datetime.fromisoformat(text.upper())
        return time if time.tzinfo else place(time)

    return read
