"""Scripts count in doubles. A long decimal that one only passes on gets its digits back."""

from typing import Any

from lyftctl.model.event_json import LongDecimal


def copies(event: Any) -> dict[float, float]:
    """The long decimals in `event` that can be known by their double alone, wherever they are copied to."""
    alike: dict[float, dict[str, float]] = {}
    rest = [event]
    while rest:
        value = rest.pop()
        if isinstance(value, dict | list):
            rest += value.values() if isinstance(value, dict) else value
        elif isinstance(value, float) and not value.is_integer():  # a whole one may well be a `floor`
            alike.setdefault(value, {})[repr(value)] = value
    return {it: it for it, spellings in alike.items() if len(spellings) == 1 and type(it) is LongDecimal}


def restored(after: Any, before: Any, copied: dict[float, float]) -> Any:
    """`after` is what a script made of `before`, and `copied` is from `copies`."""
    if type(after) is dict:
        known = before if type(before) is dict else {}
        return {key: restored(item, known.get(key), copied) for key, item in after.items()}
    if type(after) is list:  # in an array that has changed, a position says nothing of where an item was
        return [restored(*pair, copied) for pair in zip(after, _beside(after, before), strict=True)]
    if type(after) is not float:
        return after
    return before if type(before) is LongDecimal and before == after else copied.get(after, after)


def _beside(after: list[Any], before: Any) -> list[Any]:
    return list(before) if after == before else [None] * len(after)
