"""Fields by name: `a`, `a.b` or `/a/b`. A top-level key spelled exactly like the name wins.

A part made of digits indexes an array, from 0. In the `/` form, `~1` is a slash and `~0` a tilde.
Nothing here changes an event: an edit copies the containers on its path and shares the rest.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, Final

from lyftctl.model.errors import EventError
from lyftctl.model.ledger import Event


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING
"""An absent field, as opposed to a null one."""


def parts_of(name: str) -> tuple[str, ...]:
    if name.startswith("/"):
        return tuple(part.replace("~1", "/").replace("~0", "~") for part in name[1:].split("/"))
    parts = tuple(name.split("."))
    return parts if all(parts) else (name,)


def is_plain(name: str) -> bool:
    """Whether the name can only mean a top-level key."""
    return parts_of(name) == (name,)


def getter(name: str) -> Callable[[Event], Any]:
    if is_plain(name):
        return lambda event: event.get(name, MISSING)
    parts = parts_of(name)

    def get(event: Event) -> Any:
        if name in event:
            return event[name]
        value: Any = event
        for part in parts:
            value = value.get(part, MISSING) if type(value) is dict else _element(value, part)
        return value

    return get


def column(name: str) -> Callable[[list[Event]], list[Any]]:
    """`getter` for a whole batch, without a call for each event."""
    if is_plain(name):
        return lambda events: [event.get(name, MISSING) for event in events]
    get = getter(name)
    return lambda events: list(map(get, events))


def setter(name: str) -> Callable[[Event, Any], Event]:
    """A function that sets this field, making any missing or null parent.

    It raises EventError rather than replace a parent that has another value.
    """

    def put_on_top(event: Event, value: Any) -> Event:
        event = event.copy()
        event[name] = value
        return event

    if is_plain(name):
        return put_on_top
    parts = parts_of(name)

    def put(event: Event, value: Any) -> Event:
        changed: Event = _with(event, (name,) if name in event else parts, value, name)
        return changed

    return put


def remover(name: str) -> Callable[[Event], Event]:
    """A function that gives an event without this field, or the very same event if it has none."""
    get, parts = getter(name), parts_of(name)

    def remove(event: Event) -> Event:
        if name in event:
            event = event.copy()
            del event[name]
        elif get(event) is not MISSING:
            event = _without(event, parts)
        return event

    return remove


def removal_order(names: Iterable[str]) -> list[str]:
    """The names with later array elements first, so that removing one does not renumber the next."""
    by_name = sorted(set(names))
    return sorted(by_name, key=lambda name: [(len(part), part) for part in parts_of(name)], reverse=True)


def same(one: Any, other: Any) -> bool:
    """Whether two values are written alike. Python alone takes 1, 1.0 and true as equal."""
    return bool(one == other) and repr(one) == repr(other)


def _element(array: Any, part: str) -> Any:
    is_index = type(array) is list and part.isascii() and part.isdigit() and len(part) < 19
    return array[int(part)] if is_index and int(part) < len(array) else MISSING


def _with(parent: Any, parts: Sequence[str], value: Any, name: str) -> Any:
    if not parts:
        return value
    key, rest = parts[0], parts[1:]
    if parent is None:
        parent = {}
    if type(parent) is dict:
        return {**parent, key: _with(parent.get(key), rest, value, name)}
    if (element := _element(parent, key)) is MISSING:
        raise EventError(f"cannot set `{name}`: what should hold `{key}` is not an object")
    copy = parent.copy()
    copy[int(key)] = _with(element, rest, value, name)
    return copy


def _without(parent: Any, parts: Sequence[str]) -> Any:
    key = parts[0] if type(parent) is dict else int(parts[0])
    copy = parent.copy()
    if parts[1:]:
        copy[key] = _without(parent[key], parts[1:])
    else:
        del copy[key]
    return copy
