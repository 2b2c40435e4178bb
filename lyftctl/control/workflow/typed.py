"""A workflow once it has been read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.tree import Where
from lyftctl.model.errors import Problem
from lyftctl.model.manifest import Expect, Link, Placement
from lyftctl.registry import ComponentKind
from lyftctl.sdk.component import Action, Dispatch, Input, Output, Transport


@dataclass(frozen=True)
class Part(Generic[ComponentKind]):
    """A component where a workflow uses it."""

    kind: str
    component: ComponentKind
    where: Where


@dataclass
class Step:
    """While a workflow with faults is being loaded, a step holds only those of its parts that are sound."""

    name: str
    where: Where
    input: Part[Input] | None = None
    links: list[Link] = field(default_factory=list)
    transport: Part[Transport] | None = None
    actions: list[Part[Action]] = field(default_factory=list)
    dispatch: Part[Dispatch] | None = None
    output: Part[Output] | None = None
    durable: bool = False
    """Its transport is not a channel."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of each file that its components refer to, by path."""
    group: str | None = None
    """Its own, or else that of the steps that it reads by channel."""
    placement: Placement | None = None
    replicas: int = 1
    """As it is written, so only a job's entries have more than one."""

    def is_entry(self) -> bool:
        """Whether events enter its job here."""
        return self.input is not None or self.durable

    def parts(self) -> Iterator[Part[Any]]:
        return filter(None, (self.input, self.transport, *self.actions, self.dispatch, self.output))


@dataclass(frozen=True)
class Workflow:
    """Free of every fault that can be found without the state or a look at its inputs and outputs."""

    name: str
    deployment: str
    run_id: str
    file: Path
    base: Path
    """The absolute folder that its paths are relative to."""
    digest: str
    """Of the file's bytes."""
    variables: list[str]
    """The given names that it declares or uses."""
    declared: frozenset[str]
    """Every variable that it declares or uses."""
    moves: dict[str, str]
    """Renamed steps: old name to new."""
    steps: dict[str, Step]
    expect: Expect
    workers: int | None
    egress: list[str] | None
    checkpoints: dict[str, Any] | None
    """The settings' bucket, if any step is on a cluster."""
    document: Document = field(repr=False, compare=False)

    def problem(self, step: str, message: str) -> Problem:
        """A problem on the line of a step."""
        return Problem(message, self.document.file, self.document.line(self.steps[step].where))
