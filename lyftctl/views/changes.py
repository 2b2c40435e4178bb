"""Changes as `+ ~ -`, each with its reason and its fields."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import islice

from lyftctl.model.plan import Change, FieldChange
from lyftctl.views.lines import Line, Span, Style, dim, indent, literal

SIGNS = {"create": Span("+ ", "green"), "update": Span("~ ", "yellow"), "delete": Span("- ", "red")}
DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "dim"}
WIDEST_NAME = 44
"""One long path should not push every reason off the screen."""


def changes(found: Sequence[Change]) -> Iterator[Line]:
    names = [f"{change.kind} {change.name}" for change in found]
    width = max((len(name) for name in names if len(name) <= WIDEST_NAME), default=0)
    for name, change in zip(names, found, strict=True):
        yield Line(name.ljust(width), dim(f"  # {change.reason}"), lead=[SIGNS[change.verb]])
        for field in change.fields:
            yield from indent(_field(field), 4)


def _field(field: FieldChange) -> Iterator[Line]:
    sign = SIGNS[field.verb]
    before, after = ("" if value is None else value for value in (field.before, field.after))
    if isinstance(before, str) and isinstance(after, str) and ("\n" in before or "\n" in after):
        yield Line(f"{field.path}:", lead=[sign])
        yield from indent(_text_diff(before, after), 4)
    elif field.verb == "update":
        arrow = Span(" -> ", "yellow")
        yield Line(f"{field.path}: {literal(field.before)}", arrow, literal(field.after), lead=[sign])
    else:
        value = field.after if field.verb == "create" else field.before
        yield Line(f"{field.path}: {literal(value)}", lead=[sign])


def _text_diff(before: str, after: str) -> Iterator[Line]:
    # Only a line feed splits, so that a change of line ending shows.
    old, new = (text.split("\n") if text else [] for text in (before, after))
    for row in islice(difflib.unified_diff(old, new, n=2, lineterm=""), 2, None):
        yield Line(Span(row.expandtabs(4), DIFF_STYLES.get(row[0], "plain")), wrap=False)
