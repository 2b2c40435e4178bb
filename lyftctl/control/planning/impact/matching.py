"""Pairs the events that one input event leads to on each side, at one destination."""

import json
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from lyftctl.model.event_json import as_double
from lyftctl.model.plan import FieldChange
from lyftctl.model.text import place

Field = tuple[str | int, ...]
Leaves = dict[Field, str]
"""Values as JSON, in which 1 and true differ."""


@dataclass
class Difference:
    left: list[Any]
    joined: list[Any]
    changed: list[list[FieldChange]]

    def __len__(self) -> int:
        return len(self.left) + len(self.joined) + sum(map(len, self.changed))


def spell(field: Field) -> str:
    return place(field) or "(line)"


def varying(first: list[Any], second: list[Any]) -> set[Field]:
    """The fields that differ between two runs of the same workflow."""
    if first == second or len(first) != len(second):
        return set()
    pairs = zip(map(_leaves, first), map(_leaves, second), strict=True)
    return {field for one, other in pairs for field, _ in one.items() ^ other.items()}


def match(before: list[Any], after: list[Any], ignored: Container[Field]) -> Difference:
    """Equal events pair first, so that dropping one of several siblings does not change the rest."""
    old, new = ([(event, _leaves(event, ignored)) for event in side] for side in (before, after))
    old, new = list(_without(old, new)), list(_without(new, old))
    changed = [list(_changes(one, other)) for (_, one), (_, other) in zip(old, new, strict=False)]
    paired = len(changed)
    return Difference([it for it, _ in old[paired:]], [it for it, _ in new[paired:]], changed)


def _without(own: list[tuple[Any, Leaves]], others: list[tuple[Any, Leaves]]) -> Iterator[tuple[Any, Leaves]]:
    spare = Counter(frozenset(leaves.items()) for _, leaves in others)
    for event, leaves in own:
        spare[key := frozenset(leaves.items())] -= 1
        if spare[key] < 0:
            yield event, leaves


def _leaves(event: Any, ignored: Container[Field] = ()) -> Leaves:
    return {field: json.dumps(_varying(it) if field in ignored else it) for field, it in _walk(event, ())}


def _varying(value: Any) -> str:
    """The clock and chance change a value, but not its type."""
    return "(a number that varies)" if type(as_double(value)) in (int, float) else "(varies)"


def _walk(value: Any, field: Field) -> Iterator[tuple[Field, Any]]:
    if isinstance(value, dict | list) and (value or not field):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*field, key))
    else:
        yield field, value


def _changes(old: Leaves, new: Leaves) -> Iterator[FieldChange]:
    for field in old | new:
        if field not in new:
            yield FieldChange("delete", spell(field), before=json.loads(old[field]))
        elif field not in old:
            yield FieldChange("create", spell(field), after=json.loads(new[field]))
        elif old[field] != new[field]:
            yield FieldChange("update", spell(field), json.loads(old[field]), json.loads(new[field]))
