"""What `test`, `trace` and impact share: feeding events to a rehearsal, and reading its outputs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from lyftctl.control.workflow import Inputs, Workflow, load
from lyftctl.control.workflow.compiler import compile_workflow
from lyftctl.model import event_json
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import Event, Origin
from lyftctl.model.manifest import Manifest, StepSpec
from lyftctl.model.text import some
from lyftctl.registry import INPUTS, OUTPUTS
from lyftctl.sdk.batch import Chunk, Payload
from lyftctl.sdk.output import SinkOutput

RUN_ID = "rehearsal"


def load_one(path: Path, inputs: Inputs) -> tuple[Workflow, Manifest]:
    workflow, *others = load(path, inputs, lambda name: RUN_ID)
    if others:
        names = some(it.file.name for it in (workflow, *others))
        raise LyftError(f"{path} holds several workflows: {names}", "Name the file you mean.")
    return workflow, compile_workflow(workflow)


def input_steps(manifest: Manifest) -> dict[str, StepSpec]:
    return {name: step for name, step in manifest.steps().items() if step.input}


def given_chunks(step: StepSpec, items: list[Event | str], source: str) -> Iterator[Chunk]:
    """A chunk for each item, unless the input joins lines. Text is read as the input would read it."""
    assert step.input
    lines = INPUTS.load(step.input).line_format()
    texts = [item for item in items if isinstance(item, str)]
    if lines.start_pattern and texts and texts == items:
        data, origin = "\n".join(texts).encode(), Origin(step.name, source, RUN_ID, 1)
        yield Chunk(step.name, origin, data, lines.form, start_pattern=lines.start_pattern)
        return
    for number, item in enumerate(items, 1):
        origin = Origin(step.name, source, RUN_ID, number)
        if isinstance(item, str) and lines.form == "json":
            yield Chunk(step.name, origin, item.encode())
        else:
            event = {"_raw": item} if isinstance(item, str) else item
            yield Chunk(step.name, origin, event_json.encode(event))


def delivered(step: StepSpec, payload: Payload | None) -> list[Any]:
    """What an output was given: events, or lines of text if it does not write JSON."""
    lines = payload.data.split(b"\n")[:-1] if payload else []
    output = OUTPUTS.load(step.output) if step.output else None
    as_text = isinstance(output, SinkOutput) and not output.writes_json()
    return [line.decode() if as_text else msgspec.json.decode(line) for line in lines]
