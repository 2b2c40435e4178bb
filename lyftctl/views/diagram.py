"""Manifests as Mermaid or DOT. Nodes are numbered, so that a name is only ever a quoted label."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lyftctl.executors.jobs import executor_of, is_remote
from lyftctl.model.manifest import ERRORS_PORT, OUT_PORT, ComponentSpec, JobSpec, Manifest, StepSpec
from lyftctl.registry import INPUTS, OUTPUTS
from lyftctl.views.lines import visible

# Beyond punctuation, Mermaid reads `_a_` as emphasis, and `direction TB` anywhere on a line as a command.
MERMAID_SYNTAX = re.compile(r"[^\w ./,-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) ")


class Arrow(NamedTuple):
    source: str
    port: str
    target: str
    durable: bool

    @property
    def label(self) -> str:
        words = [self.port] * (self.port != OUT_PORT) + ["durable"] * self.durable
        return ", ".join(words)


def arrows(manifest: Manifest) -> list[Arrow]:
    return [
        Arrow(link.step, link.port, step.name, step.transport is not None)
        for step in manifest.steps().values()
        for link in step.links
    ]


def drawn_jobs(manifest: Manifest) -> list[JobSpec]:
    """The jobs to draw: one for each set of replicas, under the name that they share."""
    return [replace(job, name=job.steps[0].name) for job in manifest.jobs if not job.replica]


def placing(job: JobSpec) -> list[str]:
    """Words for a job's group and replicas. Empty for a single job in no group."""
    place = f" on {executor_of(job).title}" if is_remote(job) else ""
    group = [f"group {job.group}{place}"] if job.group else []
    return group + [f"{job.replicas} replicas"] * (job.replicas > 1)


def parts(step: StepSpec) -> list[ComponentSpec]:
    """A step's components, other than its transport, in the order that an event meets them."""
    return [it for it in (step.input, *step.actions, step.dispatch, step.output) if it]


def _caption(step: StepSpec) -> list[str]:
    ends = (step.input and INPUTS.try_load(step.input), step.output and OUTPUTS.try_load(step.output))
    captions = [end.describe().caption for end in ends if end]
    lines = [step.name, ", ".join(part.kind for part in parts(step)), *captions]
    return [visible(line) for line in lines if line]


def _title(manifest: Manifest, job: JobSpec) -> str:
    return visible(", ".join([f"job {job.name} of {manifest.workflow}", *placing(job)]))


def _nodes(manifest: Manifest, number: int) -> dict[str, str]:
    return {name: f"w{number}s{position}" for position, name in enumerate(manifest.steps())}


def mermaid(manifests: Sequence[Manifest]) -> Iterator[str]:
    yield "flowchart LR"
    for number, manifest in enumerate(manifests):
        nodes = _nodes(manifest, number)
        for position, job in enumerate(drawn_jobs(manifest)):
            yield f"  subgraph w{number}j{position}[{_for_mermaid(_title(manifest, job))}]"
            yield from (f"    {nodes[step.name]}[{_for_mermaid(*_caption(step))}]" for step in job.steps)
            yield "  end"
        for arrow in arrows(manifest):
            line = "==>" if arrow.durable else "-.->" if arrow.port == ERRORS_PORT else "-->"
            label = f"|{_for_mermaid(visible(arrow.label))}|" if arrow.label else ""
            yield f"  {nodes[arrow.source]} {line}{label} {nodes[arrow.target]}"


def _for_mermaid(*lines: str) -> str:
    return '"' + "<br>".join(MERMAID_SYNTAX.sub(lambda it: f"#{ord(it[0])};", line) for line in lines) + '"'


def dot(manifests: Sequence[Manifest]) -> Iterator[str]:
    yield from ("digraph {", "  rankdir=LR", "  node [shape=box, style=rounded]")
    for number, manifest in enumerate(manifests):
        nodes = _nodes(manifest, number)
        for position, job in enumerate(drawn_jobs(manifest)):
            yield f"  subgraph cluster_w{number}j{position} {{"
            yield f"    label={_for_dot(_title(manifest, job))}"
            yield from (f"    {nodes[step.name]} [label={_for_dot(*_caption(step))}]" for step in job.steps)
            yield "  }"
        for arrow in arrows(manifest):
            style = "bold" if arrow.durable else "dashed" if arrow.port == ERRORS_PORT else "solid"
            label = _for_dot(visible(arrow.label))
            yield f"  {nodes[arrow.source]} -> {nodes[arrow.target]} [label={label}, style={style}]"
    yield "}"


def _for_dot(*lines: str) -> str:
    # Graphviz decodes HTML entities in plain labels too.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
