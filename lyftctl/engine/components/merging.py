"""Puts values into an event without losing any that it holds."""

from collections.abc import Callable
from typing import Any

from lyftctl.model.errors import EventError
from lyftctl.model.fields import MISSING, getter, same, setter
from lyftctl.model.ledger import Event


def merged(event: Event, fields: Event, overwrite: bool) -> Event:
    """With these top-level keys added."""
    if not overwrite:
        for name in sorted(event.keys() & fields.keys()):
            _check_free(name, event[name], fields[name])
    return event | fields


def placer(name: str, overwrite: bool) -> Callable[[Event, Any], Event]:
    get, put = getter(name), setter(name)

    def place(event: Event, value: Any) -> Event:
        if not overwrite:
            _check_free(name, get(event), value)
        return put(event, value)

    return place


def _check_free(name: str, held: Any, value: Any) -> None:
    if held is not MISSING and not same(held, value):
        raise EventError(f"`{name}` already holds another value; `overwrite: true` would replace it")
