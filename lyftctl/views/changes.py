"""Changes as `+ ~ -`, each with its reason and its fields."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from lyftctl.model.plan import Change, FieldChange
from lyftctl.views.lines import Line, Span, Style, dim, indent, literal

SIGNS = {"create": Span("+ ", "green"), "update": Span("~ ", "yellow"), "delete": Span("- ", "red")}
DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "dim"}
WIDEST_NAME = 44
"""One long path should not push every reason off the screen."""
WIDEST_VALUE = 60
MOST_ITEMS = 20
"""How many items of a list are shown. One of expected ids may hold millions."""


def changes(found: Sequence[Change], *, graphed: bool) -> Iterator[Line]:
    """A line for each change and its fields.

    With `graphed`, a step shows only its texts of several lines, since the graph below shows the rest.
    """
    names = [c.kind if c.kind == c.name == "expect" else f"{c.kind} {c.name}" for c in found]
    width = max((len(name) for name in names if len(name) <= WIDEST_NAME), default=0)
    for name, change in zip(names, found, strict=True):
        if len(name) <= width:
            yield Line(dim(change.reason), lead=[SIGNS[change.verb], name.ljust(width), dim("  # ")])
        else:
            yield Line(name, dim(f"  # {change.reason}"), lead=[SIGNS[change.verb]])
        for field in (part for whole in change.fields for part in _parts(whole)):
            if not (graphed and change.kind == "step") or _is_long_text(field.after):
                yield from indent(field_lines(field), 4)


def _parts(field: FieldChange) -> Iterator[FieldChange]:
    """Splits a large value that is added or removed whole into a field for each of its items."""
    value = field.after if field.verb == "create" else field.before
    nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))
    if (
        field.verb == "update"
        or not nested
        or (len(text := _value(value)) <= WIDEST_VALUE and "\\n" not in text)
    ):
        yield field
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        path = f"{field.path}[{key}]" if isinstance(key, int) else f"{field.path}.{key}"
        sides = (None, item) if field.verb == "create" else (item, None)
        yield from _parts(FieldChange(field.verb, path, *sides))


def _is_long_text(value: Any) -> bool:
    return isinstance(value, str) and "\n" in value


def _value(value: Any) -> str:
    if isinstance(value, list) and len(value) > MOST_ITEMS:
        return f"{literal(value[:MOST_ITEMS])[:-1]}, ... {len(value) - MOST_ITEMS:,} more]"
    return literal(value)


def field_lines(field: FieldChange) -> Iterator[Line]:
    sign = SIGNS[field.verb]
    before, after = ("" if value is None else value for value in (field.before, field.after))
    if isinstance(before, str) and isinstance(after, str) and ("\n" in before or "\n" in after):
        yield Line(f"{field.path}:", lead=[sign])
        yield from indent(_text_diff(before, after), 4)
    elif field.verb == "update":
        arrow = Span(" -> ", "yellow")
        yield Line(f"{field.path}: {_value(field.before)}", arrow, _value(field.after), lead=[sign])
    else:
        value = field.after if field.verb == "create" else field.before
        yield Line(f"{field.path}: {_value(value)}", lead=[sign])


def _text_diff(before: str, after: str) -> Iterator[Line]:
    # Only a line feed splits, so that a change of line ending shows.
    old, new = (text.split("\n") if text else [] for text in (before, after))
    headings = 2 if old and new else 3  # text that comes or goes whole needs no line numbers
    for row in islice(difflib.unified_diff(old, new, n=2, lineterm=""), headings, None):
        yield Line(Span(row.expandtabs(4), DIFF_STYLES.get(row[0], "plain")), wrap=False)
