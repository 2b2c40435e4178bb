"""Which stream each thing that a command says goes to."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lyftctl.views import terminal
from lyftctl.views.lines import Lines

JSON_VERSION = 1


@dataclass
class Output:
    json: bool = False
    """Stdout holds one document, and nothing else."""
    _answered: bool = False

    def say(self, lines: Lines) -> None:
        terminal.show(sys.stderr if self.json else sys.stdout, lines)

    def note(self, lines: Lines) -> None:
        terminal.show(sys.stderr, lines)

    def result(self, document: Mapping[str, Any], lines: Lines) -> None:
        if self.json:
            self._document(document)
        else:
            self.say(lines)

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

    def _document(self, document: Mapping[str, Any]) -> None:
        from msgspec.structs import asdict

        # Unlike msgspec's encoder this keeps fields that hold their default, so every key is always there.
        text = json.dumps({"version": JSON_VERSION, **document}, default=asdict, indent=2)
        self._answered = True
        terminal.write(sys.stdout, text + "\n")
