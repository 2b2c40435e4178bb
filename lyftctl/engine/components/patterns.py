"""Regular expressions in options: checked at validate, and never able to hang a job."""

from collections.abc import Callable
from typing import Annotated

import regex
from pydantic import AfterValidator

from lyftctl.model.errors import EventError

TIMEOUT_SECONDS = 1.0


def _checked(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_checked)]


def searcher(pattern: str) -> Callable[[str], "regex.Match[str] | None"]:
    """Finds the first match anywhere in a text. One that takes too long raises EventError."""
    find = regex.compile(pattern).search

    def search(text: str) -> "regex.Match[str] | None":
        try:
            # By position: reading one keyword costs `regex` half as much as matching a log line.
            return find(text, None, None, False, False, TIMEOUT_SECONDS)
        except (TimeoutError, MemoryError):
            raise EventError(f"the pattern `{pattern}` took too long on this event") from None

    return search
