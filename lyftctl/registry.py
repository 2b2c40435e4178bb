"""Every component by the name that workflows use. Each is imported only when a workflow needs it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Generic, TypeVar

import msgspec
from pydantic import ValidationError

from lyftctl.model.errors import LyftError
from lyftctl.model.formats import Document, upgrade_placement
from lyftctl.model.manifest import ComponentSpec, Owned, StepSpec
from lyftctl.sdk.component import Action, Component, Dispatch, Input, Output, Transport
from lyftctl.sdk.resource import Resource, Role
from lyftctl.sdk.site import Site

BUILT_IN = [
    "actions",
    "connectors.console",
    "connectors.files",
    "connectors.http",
    "connectors.s3",
    "control.deployments",
    "engine.checkpoints",
    "executors.nomad",
]
"""Each of these packages has `PARTS`, which gives `module:Class` by role and then by name."""

Kind = TypeVar("Kind", covariant=True)
ComponentKind = TypeVar("ComponentKind", bound=Component, covariant=True)


@dataclass(frozen=True)
class Registry(Generic[Kind]):
    role: str

    @cached_property
    def paths(self) -> dict[str, str]:
        found = {}
        for package in BUILT_IN:
            for name, path in import_module(f"lyftctl.{package}").PARTS.get(self.role, {}).items():
                found[name] = f"lyftctl.{package}.{path}"
        return dict(sorted(found.items()))

    def model(self, kind: str) -> type[Kind]:
        module, name = self.paths[kind].split(":")
        model: type[Kind] = getattr(import_module(module), name)
        return model


class Components(Registry[ComponentKind]):
    def load(self, spec: ComponentSpec) -> ComponentKind:
        return self.model(spec.kind).model_validate(spec.options)

    def find(self, spec: ComponentSpec) -> type[ComponentKind] | None:
        """The class of a stored component, or None if this installation lacks it."""
        try:
            return self.model(spec.kind) if spec.kind in self.paths else None
        except LyftError:
            return None

    def try_load(self, spec: ComponentSpec) -> ComponentKind | None:
        """None if this installation lacks the component, or if destroy has taken its options away."""
        try:
            return self.load(spec) if self.find(spec) else None
        except (LyftError, ValidationError):
            return None


INPUTS = Components[Input]("input")
ACTIONS = Components[Action]("action")
DISPATCHES = Components[Dispatch]("dispatch")
TRANSPORTS = Components[Transport]("transport")
OUTPUTS = Components[Output]("output")
COMPONENTS: dict[str, Components[Component]] = {
    it.role: it for it in (INPUTS, ACTIONS, DISPATCHES, TRANSPORTS, OUTPUTS)
}
RESOURCES = Registry[Resource]("resource")


def resource_class(thing: Owned) -> type[Resource]:
    return RESOURCES.model(thing.kind)


def resource_of(site: Site, thing: Owned) -> Resource:
    return resource_class(thing)(site, thing)


def role_of(thing: Owned) -> Role:
    return resource_class(thing).role


def to_spec(kind: str, component: Component) -> ComponentSpec:
    return ComponentSpec(kind, component.model_dump(mode="json", by_alias=True, exclude_defaults=True))


def components_of(step: StepSpec) -> Iterator[Component]:
    if step.input:
        yield INPUTS.load(step.input)
    if step.transport:
        yield TRANSPORTS.load(step.transport)
    yield from map(ACTIONS.load, step.actions)
    if step.dispatch:
        yield DISPATCHES.load(step.dispatch)
    if step.output:
        yield OUTPUTS.load(step.output)


def upgrade_job(job: Document, format: int) -> None:
    """Brings a JobSpec of an earlier format up to date, and writes its old defaults into it."""
    upgrade_placement(job, format)
    for step in job["steps"]:
        stored = [(ACTIONS.role, action) for action in step.get("actions", [])]
        for role, component in stored + [(role, step[role]) for role in COMPONENTS if role in step]:
            spec = msgspec.convert(component, ComponentSpec)
            if (model := COMPONENTS[role].find(spec)) and (old := model.old_defaults(spec.options, format)):
                component["options"] = old | spec.options
