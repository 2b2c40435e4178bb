"""The option types of inputs that read lines."""

import codecs
from typing import Annotated

from pydantic import AfterValidator, Field

from lyftctl.model.limits import MAX_LINE_BYTES
from lyftctl.sdk.options import Duration, Options, Size, duration
from lyftctl.sdk.patterns import Pattern


def _text_encoding(name: str) -> str:
    try:
        "\n".encode(name)
    except LookupError:
        raise ValueError("expected a text encoding such as utf-8, utf-16 or latin-1") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_text_encoding)]
LineLimit = Annotated[Size, Field(le=MAX_LINE_BYTES)]


class Multiline(Options):
    start: Pattern
    """A line that matches starts a record. Any other joins the record before it."""
    timeout: Duration = duration("2s")
    """With `follow`, the last record is complete once its file has been quiet for this long."""
