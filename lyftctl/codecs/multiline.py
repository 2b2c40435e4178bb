"""Joins lines into records, such as stack traces, by the pattern of a record's first line."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

from lyftctl.model.errors import EventError


@cache
def record_starts(pattern: str) -> Callable[[str], bool]:
    """A function that says whether a line starts a record."""
    from lyftctl.sdk.patterns import searcher  # Pydantic is slow to import

    search = searcher(pattern)

    def starts(line: str) -> bool:
        try:
            return search(line.removeprefix("\ufeff").rstrip("\r\n")) is not None
        except EventError:  # too slow on this line, which then joins the one before
            return False

    return starts


def join_lines(lines: list[bytes], numbers: list[int], pattern: str) -> tuple[list[bytes], list[int]]:
    """The records that these lines make up, and the line number at which each starts."""
    starts = record_starts(pattern)
    begins = [at for at, line in enumerate(lines) if not at or starts(line.decode(errors="replace"))]
    records = [b"\n".join(lines[begin:end]).strip(b"\n") for begin, end in pairwise([*begins, len(lines)])]
    return records, [numbers[begin] for begin in begins]
