"""What a workflow would do, from its text alone: no state, input or secret is looked at."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from lyftctl.control.workflow import Step, Workflow
from lyftctl.control.workflow.compiler import compile_workflow
from lyftctl.model.manifest import ComponentSpec, Expect, Manifest, Owned


class FieldUse(Struct, frozen=True):
    id: str | None
    required: dict[str, list[str]]
    """By port, the fields that it asks for, if its whole expression is one `present(...)`."""
    renamed: dict[str, list[dict[str, str]]]
    """By step, each map of old names to new."""


class Port(Struct, frozen=True):
    name: str
    why: str
    to: list[str]


class Routing(Struct, frozen=True):
    step: str
    kind: str
    ports: list[Port]


class Hop(Struct, frozen=True):
    source: str
    step: str
    transport: str


class JobPlace(Struct, frozen=True):
    job: str
    steps: list[str]
    workers: int | None
    endless: bool
    group: str | None
    replicas: int


class Boundary(Struct, frozen=True):
    writer: str
    reader: str
    store: ComponentSpec


class Arithmetic(Struct, frozen=True):
    expect: Expect
    partition: str | None
    """Such as `24 inputs = 19 archive + 5 quarantine`."""
    balances: bool | None


class Write(Struct, frozen=True):
    step: str
    kind: str
    address: str


class Cleanup(Struct, frozen=True):
    deployment: str
    jobs: list[str]
    removed: list[Owned]
    kept: list[Owned]


class Preview(Struct, frozen=True):
    workflow: str
    canonical_fields: FieldUse
    actions: dict[str, list[ComponentSpec]]
    routing: list[Routing]
    transports: list[Hop]
    placement: list[JobPlace]
    storage_boundaries: list[Boundary]
    arithmetic: Arithmetic
    proposed_writes: list[Write]
    cleanup: Cleanup


def preview(workflow: Workflow) -> Preview:
    manifest = compile_workflow(workflow)
    specs, steps = manifest.steps(), workflow.steps.values()
    jobs = {job.steps[0].name: job for job in manifest.jobs}  # replicas are shown once
    return Preview(
        workflow=workflow.name,
        canonical_fields=_fields(workflow),
        actions={name: spec.actions for name, spec in specs.items() if spec.actions},
        routing=list(_routing(workflow)),
        transports=[
            Hop(str(link), name, spec.transport.kind if spec.transport else "channel")
            for name, spec in specs.items()
            for link in spec.links
        ],
        placement=[
            JobPlace(name, [it.name for it in job.steps], job.workers, job.endless, job.group, job.replicas)
            for name, job in jobs.items()
        ],
        storage_boundaries=[
            Boundary(name, edge.step, edge.transport) for name, job in jobs.items() for edge in job.edges
        ],
        arithmetic=_arithmetic(manifest.expect),
        proposed_writes=[write for step in steps for write in _writes(step)],
        cleanup=_cleanup(workflow.deployment, manifest),
    )


def _fields(workflow: Workflow) -> FieldUse:
    required: dict[str, list[str]] = {}
    renamed: dict[str, list[dict[str, str]]] = {}
    for step in workflow.steps.values():
        if dispatch := step.dispatch and step.dispatch.component:
            needs = ((port, dispatch.required_fields(port)) for port in dispatch.port_names())
            required |= {f"{step.name}.{port}": fields for port, fields in needs if fields}
        if maps := [dict(names) for it in step.actions if (names := it.component.describe().renames)]:
            renamed[step.name] = maps
    return FieldUse(workflow.expect.id, required, renamed)


def _routing(workflow: Workflow) -> Iterator[Routing]:
    readers = defaultdict(list)
    for step in workflow.steps.values():
        for link in step.links:
            readers[link.step, link.port].append(step.name)
    for step in workflow.steps.values():
        if step.dispatch:
            dispatch = step.dispatch.component
            ports = [Port(it, dispatch.why(it), readers[step.name, it]) for it in dispatch.port_names()]
            yield Routing(step.name, step.dispatch.kind, ports)


def _arithmetic(expect: Expect) -> Arithmetic:
    counts = {name: len(it.ids) if it.ids is not None else it.count for name, it in expect.outputs.items()}
    known = {name: count for name in expect.partition if (count := counts.get(name)) is not None}
    if expect.inputs is None or not known or len(known) < len(expect.partition):
        return Arithmetic(expect, None, None)
    terms = " + ".join(f"{count} {name}" for name, count in known.items())
    return Arithmetic(expect, f"{expect.inputs} inputs = {terms}", expect.inputs == sum(known.values()))


def _writes(step: Step) -> Iterator[Write]:
    for component in (part.component for part in step.parts()):
        yield from (Write(step.name, it.kind, it.address) for it in component.owns(step.name))
        yield from (Write(step.name, "request", url) for _, url in component.endpoints())
        yield from (Write(step.name, kind, path) for kind, path in component.unowned_writes())


def _cleanup(deployment: str, manifest: Manifest) -> Cleanup:
    removed = [it for it in manifest.owned if not it.retain]
    kept = [it for it in manifest.owned if it.retain]
    return Cleanup(deployment, [job.name for job in manifest.jobs], removed, kept)
