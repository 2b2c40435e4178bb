"""The named patterns of `extract`."""

import re
import sys
from collections.abc import Callable
from typing import Any

from lyftctl.sdk.patterns import searcher

SHORT_TEXT = 2048

# Servers write a quote inside a quoted value as \" or \x22. A lone `-` is an absent value.
_TEXT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
_WORD = r'[^ "\\]*+(?:\\.[^ "\\]*+)*+'


def _word(name: str) -> str:
    return rf"(?:-|(?<{name}>[^ ]++))"


def _quoted(name: str) -> str:
    return rf'"(?:-|(?<{name}>{_TEXT}))"'


_COMMON = (
    rf"^(?<client>[^ ]++) {_word('ident')} (?:-|(?<user>[^\[]+)) \[(?<timestamp>[^\]]++)\] "
    rf'"(?:(?<method>[A-Z-]++) (?<path>{_WORD})(?: (?<protocol>HTTP/[0-9.]++))?|-|(?<bad_request>{_TEXT}))" '
    r"(?<status>[0-9]{3}) (?:-|(?<bytes>[0-9]++))"
)
_COMBINED = rf"{_COMMON} {_quoted('referrer')} {_quoted('user_agent')}"
_END = r"\s*+$"

_PRIORITY = r"<(?<priority>[0-9]{1,3})>"
_RFC3164 = (
    rf"(?:{_PRIORITY})?"
    r"(?<timestamp>[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9:]{8}(?:\.[0-9]++)?|[0-9]{4}-[0-9-]{5}T[^ ]++) "
    r"(?:(?<host>[^ ]++)(?<!:) )?(?:(?<app>[^ :\[]++)(?:\[(?<pid>[^\] ]++)\])?:(?: |$))?(?<message>.*)"
)
_RFC5424 = (
    rf"{_PRIORITY}1 {' '.join(map(_word, ['timestamp', 'host', 'app', 'pid', 'message_id']))} "
    rf'(?:-|(?<structured_data>(?:\[(?:[^"\]]++|"{_TEXT}")*+\])++))(?: \ufeff?(?<message>.*))?'
)

LOG_FORMATS = {
    "apache-common": _COMMON + _END,
    "apache-combined": _COMBINED + _END,
    "nginx": rf"{_COMBINED}(?: {_quoted('forwarded_for')})?{_END}",
    "syslog": rf"(?s)^(?:{_RFC3164}|{_RFC5424})$",
    "syslog-rfc3164": rf"(?s)^{_RFC3164}$",
    "syslog-rfc5424": rf"(?s)^{_RFC5424}$",
}


def format_searcher(name: str) -> Callable[[str], Any]:
    """`re` is twice as fast as `regex`, and needs no timeout for these patterns on a short text."""
    careful = searcher(LOG_FORMATS[name])
    # `re` cannot use a group's name twice, and its possessive quantifiers were faulty at first.
    if name == "syslog" or sys.version_info < (3, 11, 5):
        return careful
    without_escapes = LOG_FORMATS[name].replace(_TEXT, '[^"]*+').replace(_WORD, '[^ "]*+')
    quick = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", without_escapes)).match
    return lambda text: careful(text) if "\\" in text or len(text) > SHORT_TEXT else quick(text)
