"""`${secret|scope/name}`: a reference everywhere but the moment of use."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from lyftctl.model.errors import JobBlocked, describe

FOLDER_VARIABLE = "LYFTCTL_SECRETS_DIR"
PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
NAME = re.compile(f"{PART}/{PART}")
REFERENCE = re.compile(rf"\$\{{secret\|({NAME.pattern})\}}")
MASK = "[secret]"
DISTINCT_LENGTH = 8
"""A shorter text may stand in an event by chance."""

_spellings: set[str] = set()
"""Of every value that this process has fetched, so that `scrub` needs no list from anyone."""
_longest_first: list[str] = []
_filled: set[str] = set()
"""Each text that a secret was put into, such as a header's value."""


def folder() -> Path:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get(FOLDER_VARIABLE) or os.path.join(config, "lyftctl", "secrets")).absolute()


def variable(name: str) -> str:
    return "LYFTCTL_SECRET_" + re.sub("[^A-Z0-9]", "_", name.upper())


def references(value: Any) -> Iterator[str]:
    """The names in a text, or anywhere in JSON data."""
    if isinstance(value, str):
        yield from REFERENCE.findall(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def how_to_set(name: str) -> str:
    return f"the secret {name} is not set; run `lyftctl secret set {name}`, or set {variable(name)}"


def fetch(name: str) -> str:
    """Afresh each time, so that a rotated file takes effect at once."""
    value = os.environ.get(variable(name))  # CI leaves it empty when the secret is not set
    if not value:
        try:
            value = (folder() / name).read_text("utf-8-sig").rstrip("\r\n")
        except FileNotFoundError:
            value = ""
        except OSError as error:
            raise JobBlocked(f"cannot read the secret {name}: {describe(error)}") from None
        except UnicodeError:
            raise JobBlocked(f"the secret {name} is not UTF-8 text") from None
    if not value:
        raise JobBlocked(how_to_set(name))
    remember(value)
    return value


def resolves(name: str) -> bool:
    with suppress(JobBlocked):
        return bool(fetch(name))
    return False


def fill(text: str) -> str:
    filled, count = REFERENCE.subn(lambda match: fetch(match[1]), text)
    if count:
        _filled.add(filled)
    return filled


def remember(value: str) -> None:
    """Have `scrub` mask this value, also as it would stand in a URL, in JSON or in base64."""
    if value not in _spellings:
        encoded = base64.b64encode(value.encode(errors="replace")).decode()
        escaped = json.dumps(value)[1:-1]
        _spellings.update((value, encoded, encoded.rstrip("="), escaped, escaped.replace("/", "\\/")))
        _spellings.update((quote(value), quote(value, safe=""), quote_plus(value), repr(value)[1:-1]))
        _longest_first[:] = sorted(_spellings, key=len, reverse=True)


def scrub(text: str) -> str:
    """For errors and logs, where masking too much does no harm."""
    for spelling in _longest_first:
        text = text.replace(spelling, MASK)
    return text


def scrub_distinct(text: str) -> str:
    """For event data: masks only what is too long to be there by chance."""
    for spelling in _longest_first:
        if len(spelling) < DISTINCT_LENGTH:
            break
        text = text.replace(spelling, MASK)
    for filled in tuple(_filled):  # a copy, since another thread may add one
        if len(filled) >= DISTINCT_LENGTH and filled in text:
            text = _scrub_quoted(text, filled)
    return text


def _scrub_quoted(text: str, filled: str) -> str:
    """As a whole word, since `Bearer products` does not quote `Bearer prod`."""
    return re.sub(rf"(?<!\w){re.escape(filled)}(?!\w)", lambda quoted: scrub(quoted[0]), text)


def scrub_value(text: str) -> str:
    """For a value in an event: also masks a short secret, if the value is just that or just what was sent."""
    return scrub(text) if text in _spellings or text in _filled else scrub_distinct(text)
