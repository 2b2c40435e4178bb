"""Scripts count in doubles. A long decimal that one only passes on gets its digits back."""

from typing import Any

from lyftctl.model.errors import EventError
from lyftctl.model.event_json import LongDecimal

Copies = dict[float, float | None]
"""By its double, each long decimal of an event. None where the double alone does not say which is meant."""


def copies(event: Any) -> Copies:
    alike: dict[float, dict[str, float]] = {}
    rest = [event]
    while rest:
        value = rest.pop()
        if isinstance(value, dict | list):
            rest += value.values() if isinstance(value, dict) else value
        elif isinstance(value, float):
            alike.setdefault(value, {})[repr(value)] = value
    # A whole double may as well be the result of rounding.
    return {
        double: double if len(spellings) == 1 and not double.is_integer() else None
        for double, spellings in alike.items()
        if LongDecimal in map(type, spellings.values())
    }


def restored(after: Any, before: Any, copied: Copies) -> Any:
    """Gives long decimals their digits back in `after`, which a script made of `before`.

    Raises EventError rather than give a copy the wrong digits.
    """
    if type(after) is dict:
        known = before if type(before) is dict else {}
        return {key: restored(item, known.get(key), copied) for key, item in after.items()}
    if type(after) is list:  # in an array that has changed, a position says nothing of where an item was
        return [restored(*pair, copied) for pair in zip(after, _beside(after, before), strict=True)]
    if type(after) is not float:
        return after
    if isinstance(before, float) and before == after:
        return before
    if (original := copied.get(after, after)) is None:
        raise EventError(
            f"the script gave {after!r}, which may be a copy of a decimal with more digits than a script can "
            "hold; use `copy`, or `convert` it to text first"
        )
    return original


def _beside(after: list[Any], before: Any) -> list[Any]:
    return list(before) if after == before else [None] * len(after)
