"""What a view returns: lines of styled text. Text is never markup, so it needs no quoting."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]


class Span(NamedTuple):
    text: str
    style: Style = "plain"


Part = str | Span


def visible(text: str) -> str:
    """Spell out what could steer a terminal or forge a line. JSON's escapes keep JSON text valid."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def _span(part: Part) -> Span:
    return Span(visible(part)) if isinstance(part, str) else Span(visible(part.text), part.style)


class Row(NamedTuple):
    """What a terminal must know of a table to lay out one of its lines."""

    cells: int
    """How many spans at the end of the lead are cells."""
    widest: int
    """The width of the table's last column."""


class Line:
    """On a terminal the body wraps, and goes on below itself, clear of the lead.

    `advice` marks our own words, whose commands may be completed. Users' text is never touched.
    """

    def __init__(
        self,
        *body: Part,
        lead: Sequence[Part] = (),
        wrap: bool = True,
        advice: bool = False,
        row: Row | None = None,
    ) -> None:
        self.lead = [_span(part) for part in lead]
        self.body = [_span(part) for part in body]
        self.wrap, self.advice, self.row = wrap, advice, row

    def after(self, *lead: Part) -> "Line":
        line = copy(self)
        line.lead = [*map(_span, lead), *self.lead]
        return line

    def __str__(self) -> str:
        return "".join(span.text for span in self.lead + self.body).rstrip(" ")


Lines = Iterable[Line]


@dataclass(frozen=True)
class Foldable:
    """Lines that have a short form, and a full one that --verbose shows in its place."""

    draw: Callable[[bool], Lines]
    """Gives the full form when called with True, and the short one with False."""

    def __iter__(self) -> Iterator[Line]:
        return iter(self.draw(False))


class Node(NamedTuple):
    line: Line
    children: Sequence["Node"] = ()
    more: Sequence[Line] = ()
    """Lines that go on from the first, with no branch of their own."""


def bold(text: str) -> Span:
    return Span(text, "bold")


def dim(text: str) -> Span:
    return Span(text, "dim")


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def verbatim(text: str) -> list[Line]:
    """Lines of text in another format, such as JSON, which must not be wrapped."""
    return [Line(line, wrap=False) for line in text.split("\n")]


def warning(text: str) -> Line:
    return Line(text, lead=[Span("Warning: ", "yellow")])


def hint(text: str) -> Line:
    """A hint, made a sentence. A first word that may be a name, a path or a command keeps its case."""
    first = text.partition(" ")[0]
    if first.removesuffix(":").isalpha() and first.islower() and first != "lyftctl":
        text = text[0].upper() + text[1:]
    return Line(text if text.endswith((".", "?")) else f"{text}.", lead=[dim(" Hint: ")], advice=True)


def advice(text: str) -> Line:
    """A line that tells the user what to run next."""
    return Line(text, advice=True)


def indent(lines: Lines, by: int = 2) -> Iterator[Line]:
    return (line.after(" " * by) for line in lines)


def paragraphs(blocks: Iterable[Lines]) -> Iterator[Line]:
    """The blocks that are not empty, a blank line between each and the next."""
    for position, block in enumerate(filter(None, map(list, blocks))):
        if position:
            yield Line()
        yield from block


def section(title: str, lines: Lines) -> list[Line]:
    """The lines under a title, or nothing at all if there are none."""
    body = list(indent(lines))
    return [Line(bold(title)), *body] if body else []


def table(rows: Iterable[Sequence[Part]]) -> Iterator[Line]:
    """Aligned columns. Nothing is cut short, and only the last column wraps."""
    cells = [[_span(part) for part in row] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        padded = [Span(c.text.ljust(width + 2), c.style) for c, width in zip(first, widths, strict=False)]
        yield Line(last, lead=padded, row=Row(len(padded), widths[-1]))


def tree(node: Node) -> Iterator[Line]:
    yield node.line
    yield from node.more
    for position, child in enumerate(node.children, 1):
        branch, below = ("└─ ", "   ") if position == len(node.children) else ("├─ ", "│  ")
        for row, line in enumerate(tree(child)):
            yield line.after(dim(below if row else branch))
