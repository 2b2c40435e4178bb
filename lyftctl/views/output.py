"""Which stream each thing that a command says goes to."""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TextIO

from lyftctl.views import commands, terminal
from lyftctl.views.lines import Foldable, Line, Lines, Span, visible

JSON_VERSION = 1


@dataclass
class Printer:
    json: bool = False
    """Whether stdout holds one JSON document, and nothing else."""
    verbose: bool = False
    """Whatever has a short form and a full one is shown in full."""
    state_options: Sequence[str] = ()
    """What a command in our advice needs in order to find the same state."""
    stdout: TextIO = field(default_factory=lambda: sys.stdout)
    _answered: bool = False

    def say(self, lines: Lines) -> None:
        self._show(sys.stderr if self.json else self.stdout, lines)

    def note(self, lines: Lines) -> None:
        self._show(sys.stderr, lines)

    def result(self, document: Mapping[str, Any], lines: Lines) -> None:
        if self.json:
            self._document(document)
        else:
            self.say(lines)

    def update(self, document: Mapping[str, Any], lines: Lines, *, redraw: bool = False) -> bool:
        """Shows the next of a series of results, as one line in JSON. Returns whether anyone still reads."""
        if self.json:
            return self._document(document, indent=None)
        if redraw and terminal.is_capable(self.stdout):
            terminal.write(self.stdout, terminal.CLEAR)
        return self._show(self.stdout, lines)

    def exact(self, text: str) -> None:
        """Writes the text unchanged, for a format that has its own escapes."""
        terminal.write(self.stdout, text)

    def failure(self, document: Mapping[str, Any], lines: Lines) -> None:
        self.note(lines)
        if self.json and not self._answered:
            self._document(document)

    def ask(self, prompt: str) -> str:
        terminal.write(sys.stderr, prompt)
        try:
            return sys.stdin.readline().strip()
        finally:
            # Ctrl-C and Ctrl-D leave the cursor on the prompt's line.
            terminal.write(sys.stderr, "\n")

    def _show(self, stream: TextIO, lines: Lines) -> bool:
        if isinstance(lines, Foldable):
            lines = lines.draw(self.verbose)
        return terminal.show(stream, (self._completed(line) if line.advice else line for line in lines))

    def _completed(self, line: Line) -> Line:
        line, options = copy(line), self.state_options
        line.body = [Span(visible(commands.completed(text, options)), style) for text, style in line.body]
        return line

    def _document(self, document: Mapping[str, Any], indent: int | None = 2) -> bool:
        from lyftctl.views.json_text import pieces

        for piece in pieces({"version": JSON_VERSION, **document}, indent):
            self._answered = True
            if not terminal.write(self.stdout, piece):
                return False
        return True
