"""Secrets, by name only."""

from collections.abc import Iterator

from lyftctl.control.operating.secret_store import Stored
from lyftctl.model import secrets
from lyftctl.views.lines import Line, Lines, table, warning


def changed(verb: str, secret: Stored) -> Iterator[Line]:
    yield Line(f"{verb} {secret.name} in {secrets.folder()}.")
    if secret.overridden_by:
        yield warning(f"{secret.overridden_by} is set, and is used in its place.")


def listing(found: list[Stored]) -> Lines:
    rows = ((it.name, f"overridden by {it.overridden_by}" if it.overridden_by else "") for it in found)
    return table(rows) if found else [Line(f"No secrets in {secrets.folder()}.")]
