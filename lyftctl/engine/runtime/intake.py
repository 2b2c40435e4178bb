"""All of a job's sources: which one to read next, and how much."""

from collections import deque

from lyftctl.engine.components.registry import INPUTS, TRANSPORTS, components_of
from lyftctl.engine.storage.endpoints import JobContext, Source, Taken

LARGEST_CHUNK = 512 * 1024
FIRST_CHUNK = 32 * 1024
SECONDS_PER_CHUNK = 0.5
"""Slow steps get small chunks, so that they too commit about once a second."""


class Intake:
    def __init__(self, context: JobContext) -> None:
        self.sources: list[Source] = []
        for step in context.job.steps:
            if step.input:
                self.sources.append(INPUTS.load(step.input).open(context, step.name))
            elif step.transport:
                self.sources.append(TRANSPORTS.load(step.transport).reader(context, step.name))
        self._steady = deque(source for source in self.sources if source.steady)
        self._turns = deque(source for source in self.sources if not source.steady)
        self._steady_next = True
        calls_out = any(it.has_side_effects() for step in context.job.steps for it in components_of(step))
        self._budget = 1 if calls_out else FIRST_CHUNK

    def take(self) -> Taken | None:
        """Steady sources go one after the other, and as a group take turns with the rest."""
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

    def exhausted(self) -> bool:
        return not self._steady and all(source.exhausted() for source in self._turns)

    def learn(self, size: int, seconds: float) -> None:
        """Size the next chunks by how long one of this size took."""
        if size:
            fitting = int(size * SECONDS_PER_CHUNK / max(seconds, 1e-6))
            self._budget = max(1, min(fitting, LARGEST_CHUNK, max(self._budget, size * 8)))
