"""Every component by the name that workflows use. Each is imported only when a workflow needs it."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Generic, TypeVar

from lyftctl.engine.components.base import Action, Component, Dispatch, Input, Output, Transport
from lyftctl.model.manifest import ComponentSpec, StepSpec

Kind = TypeVar("Kind", bound=Component, covariant=True)


@dataclass(frozen=True)
class Registry(Generic[Kind]):
    role: str
    paths: dict[str, str]

    def model(self, kind: str) -> type[Kind]:
        module, name = self.paths[kind].split(":")
        model: type[Kind] = getattr(import_module(f"{__package__}.{module}"), name)
        return model

    def load(self, spec: ComponentSpec) -> Kind:
        return self.model(spec.kind).model_validate(spec.options)


INPUTS = Registry[Input](
    "input",
    {
        "echo": "inputs.echo:Echo",
        "files": "inputs.files:Files",
        "http-server": "inputs.http_server:HttpServer",
        "s3": "inputs.s3:S3Input",
    },
)
ACTIONS = Registry[Action](
    "action",
    {
        "abort": "actions.abort:Abort",
        "add": "actions.add:Add",
        "assert": "actions.assert_:Assert",
        "call": "actions.call:Call",
        "convert": "actions.convert:Convert",
        "copy": "actions.copy:Copy",
        "csv": "actions.csv:Csv",
        "enrich": "actions.enrich:Enrich",
        "expand-events": "actions.expand_events:ExpandEvents",
        "extract": "actions.extract:Extract",
        "filter": "actions.filter:Filter",
        "flatten": "actions.flatten:Flatten",
        "java-script": "actions.java_script:JavaScript",
        "json": "actions.json:Json",
        "key-value": "actions.key_value:KeyValue",
        "remove": "actions.remove:Remove",
        "rename": "actions.rename:Rename",
        "script": "actions.script:Script",
        "time": "actions.time:Time",
    },
)
DISPATCHES = Registry[Dispatch](
    "dispatch",
    {
        "clone": "dispatches:Clone",
        "conditional": "dispatches:Conditional",
    },
)
TRANSPORTS = Registry[Transport](
    "transport",
    {
        "file-store": "transports.file_store:FileStoreEdge",
        "s3": "transports.s3:S3Edge",
    },
)
OUTPUTS = Registry[Output](
    "output",
    {
        "discard": "outputs.discard:Discard",
        "file": "outputs.file:File",
        "file-store": "outputs.file_store:FileStore",
        "http-post": "outputs.http_post:HttpPost",
        "print": "outputs.print:Print",
        "s3": "outputs.s3:S3Output",
    },
)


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
