"""Reads an input from its beginning, leaving no trace."""

from collections.abc import Iterator

from lyftctl.engine.components.registry import INPUTS
from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Checkpoints, Progress
from lyftctl.engine.storage.endpoints import JobContext, Site
from lyftctl.model.manifest import JobSpec, StepSpec


def chunks_of(site: Site, step: StepSpec, budget: int = 256 * 1024) -> Iterator[Chunk]:
    assert step.input
    with Checkpoints.in_memory() as scratch:
        job = JobSpec(step.name, [step])
        context = JobContext(site.base, site.run, site.run_id, Progress(), job, scratch, lambda *_: None)
        source = INPUTS.load(step.input).sample(context, step.name)
        if source is None:
            return
        try:
            while taken := source.take(budget):
                if taken.chunk:
                    yield taken.chunk
        finally:
            source.close()
