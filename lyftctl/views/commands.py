"""The `lyftctl ...` commands that advice quotes, which must work when they are pasted."""

import re
import shlex
from collections.abc import Sequence

QUOTED = re.compile(r"`(lyftctl ([a-z-]+)[^`]*)`")
STATELESS = frozenset({"init", "validate", "test", "schema", "graph", "secret"})


def completed(text: str, state_options: Sequence[str]) -> str:
    """The text, with these options added to each command in it that would use a state."""

    def complete(command: re.Match[str]) -> str:
        if command[2] in STATELESS or {"--help", "--state"} & set(command[1].split()):
            return command[0]
        return f"`{command[1]} {shlex.join(state_options)}`"

    return QUOTED.sub(complete, text) if state_options else text
