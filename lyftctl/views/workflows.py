"""What init and validate say."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from lyftctl.model.results import Validated
from lyftctl.model.text import plural
from lyftctl.views.lines import Line, Span, bold, section


def created(folder: Path, files: Sequence[Path]) -> Iterator[Line]:
    for file in files:
        yield Line(str(file), lead=[Span("+ ", "green")])
    enter = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    commands = [*enter, "lyftctl test", "lyftctl plan", "lyftctl apply", "lyftctl destroy"]
    yield Line()
    yield from section("Try it", (Line(command, wrap=False) for command in commands))


def validated(workflows: Sequence[Validated]) -> Iterator[Line]:
    for found in workflows:
        shape = f"{plural(found.steps, 'step')} in {plural(found.jobs, 'job')}"
        yield Line(bold(found.workflow), Span(" is valid", "green"), f": {shape} ({found.file})")
