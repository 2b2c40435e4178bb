"""No two parts of a workflow may write to one place."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.tree import Where
from lyftctl.control.workflow.typed import Step
from lyftctl.model.manifest import Owned
from lyftctl.registry import resource_class, role_of
from lyftctl.sdk.resource import Role


class _Claim(NamedTuple):
    owned: Owned
    step: str
    where: Where

    def __str__(self) -> str:
        noun = "durable edge" if role_of(self.owned) is Role.EDGE else self.owned.kind
        return f"the {noun} of step `{self.step}`"


def check_ownership(document: Document, steps: Iterable[Step], base: Path) -> None:
    claims: dict[Path, _Claim] = {}
    for step in steps:
        for part in step.parts():
            for owned in part.component.owns(step.name):
                if not resource_class(owned).on_disk:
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
