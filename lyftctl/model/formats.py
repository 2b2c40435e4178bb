"""The format of stored manifests, and the defaults that each format changed.

A manifest leaves defaults out. So one that was stored in an earlier format has the old defaults written
into it, and goes on doing what was reviewed. The next plan then shows the change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from lyftctl.model.secrets import references

FORMAT = 2
"""Of the state, of plan files and of a job's orders."""

Document = dict[str, Any]
"""Decoded JSON, since an earlier format need not fit today's types."""


class ChangedDefault(NamedTuple):
    since: int
    """The first format with the new default."""
    role: str
    kind: str
    option: str
    old: Any
    matters: Callable[[Document], Any]
    """Whether the option has any effect on a component with these options."""


def _sends_secrets(call: Document) -> bool:
    return any(references(call)) or "redact-headers" in call.get("http", {})


def _is_given_secrets(script: Document) -> bool:
    return any(references(script.get("bindings")))


CHANGED_DEFAULTS = [
    ChangedDefault(2, "action", "add", "overwrite", False, lambda options: True),
    ChangedDefault(2, "action", "script", "overwrite", False, lambda options: "let" in options),
    ChangedDefault(2, "action", "call", "mask-short-secrets", "values", _sends_secrets),
    ChangedDefault(2, "action", "java-script", "reveal-secrets", True, _is_given_secrets),
    ChangedDefault(2, "output", "file", "newlines", "keep", lambda options: "input-field" in options),
]


def with_old_defaults(role: str, kind: str, options: Document, format: int) -> Document:
    """A component's options, so that they mean today what they meant in that format."""
    for change in CHANGED_DEFAULTS:
        if change.since > format and (change.role, change.kind) == (role, kind) and change.matters(options):
            options = options | {change.option: options.get(change.option, change.old)}
    return options


def upgrade_job(job: Document, format: int) -> None:
    """Writes the old defaults into a JobSpec that was stored in that format."""
    for step in job["steps"]:
        components = [("action", action) for action in step.get("actions", [])]
        components += [(it, step[it]) for it in ("input", "transport", "dispatch", "output") if it in step]
        for role, component in components:
            if options := with_old_defaults(role, component["kind"], component.get("options", {}), format):
                component["options"] = options
