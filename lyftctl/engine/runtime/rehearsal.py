"""Runs events through a whole workflow with no state and no side effects.

It uses a real worker, so that a script which hangs or crashes behaves as it would in a job.
"""

from collections.abc import Mapping
from typing import Self

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.runtime.pool import Pool, Ticket
from lyftctl.engine.runtime.worker import Reply, Task
from lyftctl.model.errors import JobBlocked, JobFailed
from lyftctl.model.manifest import ComponentSpec, JobSpec, Manifest, StepSpec
from lyftctl.model.rehearsal import CannedReply

PATIENCE_SECONDS = 30


def _in_memory(step: StepSpec) -> StepSpec:
    """Every output gives its lines as a file's would be."""
    plain = step.output and step.output.kind != "file"
    return replace(step, transport=None, output=ComponentSpec("print") if plain else step.output)


class Rehearsal:
    def __init__(
        self, manifest: Manifest, run_id: str, replies: Mapping[str, list[CannedReply]], live: bool = False
    ) -> None:
        """`live` makes real calls from the steps that have no canned replies."""
        steps = [_in_memory(step) for step in manifest.steps().values()]
        files = {path: text for job in manifest.jobs for path, text in job.files.items()}
        job = JobSpec(manifest.workflow, steps, workers=1, files=files)
        canned = dict(replies) if live else {step.name: replies.get(step.name, []) for step in steps}
        self._pool = Pool(job, run_id, {}, lambda level, text: None, canned)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def run(self, chunk: Chunk, watch: bool = False) -> Reply:
        """Raises where a job would stop, or wait for ever."""
        ticket = Ticket(Task(chunk, watch=watch))
        self._pool.submit(ticket)
        while ticket.reply is None:
            self._pool.wait(0.2)
            if ticket.reply is None and (obstacle := self._pool.obstacle(patience=PATIENCE_SECONDS)):
                raise JobBlocked(obstacle)
        if ticket.reply.failed:
            raise JobFailed(ticket.reply.failed)
        if ticket.reply.blocked:
            raise JobBlocked(ticket.reply.blocked)
        return ticket.reply
