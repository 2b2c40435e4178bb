"""Batches that are committed before they are sent, so that a repeat has the same events and key."""

from collections import deque

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Commit
from lyftctl.engine.storage.endpoints import JobContext, Source, Taken

OUTBOX = "outbox:"
"""Followed by a batch's key, which sorts by age."""


def box(commit: Commit, batch: Chunk) -> None:
    commit.marks[batch.step, f"{OUTBOX}{batch.batch_key}"] = batch


class Outbox(Source):
    """Gives each committed batch back to the job, whose worker then sends it."""

    steady = False

    def __init__(self, context: JobContext) -> None:
        self._waiting: deque[Chunk] = deque()
        for step in context.job.steps:
            saved = context.progress.marks(step.name, OUTBOX, Chunk)
            own = filter(context.job.takes, sorted(saved))
            self._waiting += (replace(saved[key], step=step.name) for key in own)

    def take(self, budget: int) -> Taken | None:
        if not self._waiting:
            return None
        batch = self._waiting.popleft()
        return Taken(batch, Commit({(batch.step, f"{OUTBOX}{batch.batch_key}"): None}))

    def exhausted(self) -> bool:
        return not self._waiting

    def committed(self, commit: Commit) -> None:
        self._waiting += (
            batch for (_, key), batch in commit.marks.items() if batch and key.startswith(OUTBOX)
        )
