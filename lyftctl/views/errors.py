"""Problems, each with its place and what to do about it."""

from collections.abc import Iterator, Sequence

from lyftctl.model.errors import Problem
from lyftctl.model.text import plural
from lyftctl.views.lines import Line, Span, bold, hint


def problems(found: Sequence[Problem]) -> Iterator[Line]:
    for problem in found:
        yield Line(bold(problem.place), problem.message, lead=[Span("Error: ", "red")])
        if problem.hint:
            yield hint(problem.hint)
    if len(found) > 1:
        yield Line()
        yield Line(bold(f"{plural(len(found), 'error')}."))
