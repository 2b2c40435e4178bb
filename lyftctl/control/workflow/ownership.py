"""No two parts of a workflow may write to one place."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.tree import Where
from lyftctl.control.workflow.typed import Step
from lyftctl.model.manifest import Owned

EXCLUSIVE = {"file": "file", "store": "store", "edge": "durable edge"}
"""The kinds of owned path that nothing else may be at or inside, as a message calls them."""


class _Claim(NamedTuple):
    owned: Owned
    step: str
    where: Where

    def __str__(self) -> str:
        return f"the {EXCLUSIVE[self.owned.kind]} of step `{self.step}`"


def check_ownership(document: Document, steps: Iterable[Step], base: Path) -> None:
    claims: dict[Path, _Claim] = {}
    for step in steps:
        for part in step.parts():
            for owned in part.component.owns(step.name):
                if owned.kind not in EXCLUSIVE:
                    continue
                claim = _Claim(owned, step.name, part.where)
                first = claims.setdefault(Path(os.path.normpath(base / owned.address)), claim)
                if first is not claim:
                    hint = "give each its own path, or let one step read both with `from: [a, b]`"
                    document.report(part.where, f"{owned.address} is also {first}", hint, key="path")
    for path, claim in claims.items():
        if outer := next((claims[parent] for parent in path.parents if parent in claims), None):
            message = f"{claim.owned.address} is inside {outer}"
            document.report(claim.where, message, f"choose a path outside {outer.owned.address}", key="path")
