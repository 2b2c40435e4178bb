"""A manifest as a tree: jobs, their steps, and where each port leads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lyftctl.model.manifest import ERRORS_PORT, OUT_PORT, ComponentSpec, JobSpec, Manifest, StepSpec
from lyftctl.model.text import plural
from lyftctl.registry import DISPATCHES
from lyftctl.views.diagram import placing
from lyftctl.views.lines import Line, Node, Span, bold, dim, literal, tree

Readers = Mapping[str, list[str]]
"""The steps that read each port of one step."""


def readers_by_step(manifest: Manifest) -> Mapping[str, Readers]:
    readers: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for step in manifest.steps().values():
        for link in step.links:
            readers[link.step][link.port].append(step.name)
    return readers


def graph(manifest: Manifest, jobs: Sequence[JobSpec]) -> Iterator[Line]:
    readers = readers_by_step(manifest)
    for job in {job.steps[0].name: job for job in jobs}.values():  # replicas are drawn once
        yield from tree(Node(_job(job), [_step(step, readers[step.name]) for step in job.steps]))


def _job(job: JobSpec) -> Line:
    workers = plural(job.workers, "worker") if job.workers else "a worker for each core"
    traits = ["endless" if job.endless else "finite", *(placing(job) or ["local"]), workers]
    return Line(bold(f"job {job.steps[0].name}"), dim(f" ({', '.join(traits)})"))


def _step(step: StepSpec, readers: Readers) -> Node:
    parts = [_component("input ", step.input)] if step.input else []
    if step.transport:
        parts.append(_component("transport ", step.transport))
    parts += [_component("", action) for action in step.actions]
    if step.dispatch:
        parts.append(_dispatch(step.dispatch, readers))
    elif step.output:
        parts.append(_component("output ", step.output))
    else:
        parts.append(_port(OUT_PORT, readers))
    if ERRORS_PORT in readers:
        parts.append(_port(ERRORS_PORT, readers))
    return Node(Line(bold(step.name), dim(_arrival(step))), parts)


def _arrival(step: StepSpec) -> str:
    if not step.links:
        return ""
    return f" from {', '.join(map(str, step.links))} by {'durable edge' if step.transport else 'channel'}"


def _component(role: str, spec: ComponentSpec) -> Node:
    return Node(Line(Span(role + spec.kind, "cyan"), f" {_pairs(spec.options)}"))


def rules(spec: ComponentSpec, readers: Readers) -> dict[str, str]:
    """When a dispatch takes each port, in the order that they are tried."""
    if dispatch := DISPATCHES.try_load(spec):
        return {port: dispatch.rule(port) for port in dispatch.port_names()}
    return {port: "" for port in readers if port != ERRORS_PORT}


def _dispatch(spec: ComponentSpec, readers: Readers) -> Node:
    ports = [_port(name, readers, rule) for name, rule in rules(spec, readers).items()]
    return Node(Line(Span(f"dispatch {spec.kind}", "cyan")), ports)


def _port(name: str, readers: Readers, rule: str = "") -> Node:
    label = "" if name == OUT_PORT and not rule else f"{name} "
    return Node(Line(f"{label}-> {', '.join(readers.get(name, []))}", dim(f"  {rule}" if rule else "")))


def _pairs(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {_value(value)}" for key, value in options.items())


def _value(value: Any) -> str:
    """An option's value, spelt much as a workflow would."""
    if isinstance(value, dict):
        return f"{{{_pairs(value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str) and "\n" in value.strip():
        return f"({plural(len(value.splitlines()), 'line')})"
    if isinstance(value, str) and not re.fullmatch(r"|true|false|null|[-\d.]+|\s.*|.*\s", value):
        return value
    return literal(value)
