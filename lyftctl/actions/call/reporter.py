"""Tells status and the log what a call action is doing, under its telemetry labels."""

from collections.abc import Mapping

from lyftctl.model.secrets import scrub
from lyftctl.sdk.step_context import StepContext


class Reporter:
    def __init__(self, context: StepContext, labels: Mapping[str, str]) -> None:
        pairs = " ".join(f"{name}={value}" for name, value in sorted(labels.items()))
        self._context, self._name = context, f"call ({pairs})" if pairs else "call"

    def count(self, what: str) -> None:
        self._context.notes[f"{self._name} {what}"] += 1

    def log(self, level: str, text: str) -> None:
        self._context.log(level, scrub(f"{self._name}: {text}"))

    def waiting(self, cause: str | None) -> None:
        """Tells status why the call waits, if it does. It is also the step's sign of life."""
        self._context.waiting(cause and scrub(f"{self._name}: {cause}"))
