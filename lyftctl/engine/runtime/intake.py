"""All of a job's sources: which one to read next, and how much."""

from collections import deque
from collections.abc import Iterator
from math import ceil

from lyftctl.engine.components.registry import ACTIONS, INPUTS, TRANSPORTS
from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.endpoints import JobContext, Source, Taken
from lyftctl.engine.storage.outbox import Outbox
from lyftctl.engine.storage.replay import Replay

LARGEST_CHUNK = 512 * 1024
FIRST_CHUNK = 32 * 1024
SECONDS_PER_CHUNK = 0.5
"""Slow steps get small chunks, so that they too commit about once a second."""
SECONDS_PER_CHUNK_OF_CALLS = 2.0
"""Slots stand idle while a chunk's last calls end, so these are longer."""
LEAST_CALLS_PER_SLOT = 2
USUAL_RECORD = 256


class Narrowing:
    """Homes in on the record that failed a job, so that the records before it can be delivered.

    A source tells its position only at the end of a chunk, so the chunk is read again in smaller ones.
    """

    def __init__(self) -> None:
        self.cause: str | None = None
        self.oversized = False
        self.budget: int | None = None
        self._tried: dict[tuple[str, str, int], int] = {}
        self._stream, self._bytes_left = ("", ""), 0

    def halve(self, chunk: Chunk, cause: str, oversized: bool) -> bool:
        """Returns whether smaller chunks may get further than this one, which failed."""
        *records, _ = chunk.data.removesuffix(b"\n").split(b"\n")
        half = sum(len(record) + 1 for record in records[: (len(records) + 1) // 2])
        self._stream = (chunk.step, chunk.origin.generation)
        start = (*self._stream, chunk.lines[0] if chunk.lines else chunk.origin.line)
        tried = self._tried.get(start, half + 1)
        # A budget is only a guide to a source, so ask for less if the last one made no difference.
        self.budget = self._tried[start] = half if half < tried else tried // 2
        self.cause, self.oversized, self._bytes_left = cause, oversized, len(chunk.data)
        return self.budget > 0

    def passed(self, chunk: Chunk) -> bool:
        """Notes a chunk that went through. Returns whether all that had failed has now done so."""
        if not chunk.batch_key and (chunk.step, chunk.origin.generation) == self._stream:
            self._bytes_left -= len(chunk.data)
        return self.cause is not None and self._bytes_left <= 0


def _open_sources(context: JobContext) -> Iterator[Source]:
    for step in context.job.steps:
        if step.input:
            yield INPUTS.load(step.input).open(context, step.name)
        elif step.transport:
            yield TRANSPORTS.load(step.transport).reader(context, step.name)
    yield Replay(context)


class Intake:
    def __init__(self, context: JobContext, fixed_budget: int | None = None, reads: bool = True) -> None:
        """Without `reads` it has only the outbox."""
        self.sources = list(_open_sources(context)) if reads else []
        self._steady = deque(source for source in self.sources if source.steady)
        self._turns = deque(source for source in self.sources if not source.steady)
        self._steady_next = True
        self.outbox = Outbox(context)
        self.sources.append(self.outbox)
        self._open = list(self.sources)
        self.descriptors = [it for source in self.sources if (it := source.descriptor()) is not None]
        actions = (ACTIONS.load(it) for step in context.job.steps for it in step.actions)
        self._slots = max((action.slots() for action in actions), default=0)
        self._budget = fixed_budget or self._slots * USUAL_RECORD or FIRST_CHUNK
        self._learns = fixed_budget is None

    def take(self) -> Taken | None:
        """The outbox goes first. Steady sources go one after the other, and take turns with the rest."""
        if batch := self.outbox.take(self._budget):
            return batch
        self._steady_next = not self._steady_next
        if self._steady_next:
            return self._take_steady() or self._take_in_turn()
        return self._take_in_turn() or self._take_steady()

    def _take_steady(self) -> Taken | None:
        while self._steady:
            if taken := self._steady[0].take(self._budget):
                return taken
            self._steady.popleft()
        return None

    def _take_in_turn(self) -> Taken | None:
        for _ in range(len(self._turns)):
            self._turns.rotate()
            if taken := self._turns[0].take(self._budget):
                return taken
        return None

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    def exhausted(self) -> bool:
        return not self._steady and all(source.exhausted() for source in self._turns)

    def learn(self, chunk: Chunk, seconds: float) -> None:
        """Size the next chunks by how long this one took."""
        if (size := len(chunk.data)) and self._learns:
            aim = SECONDS_PER_CHUNK_OF_CALLS if self._slots else SECONDS_PER_CHUNK
            fitting = min(int(size * aim / max(seconds, 1e-6)), max(self._budget, size * 8))
            if self._slots:  # whole rounds, and enough to fill every slot however slow the service is
                one_round = self._slots * ceil(size / max(1, chunk.data.count(b"\n")))
                fitting = one_round * max(fitting // one_round, LEAST_CALLS_PER_SLOT)
            self._budget = max(1, min(fitting, LARGEST_CHUNK))
