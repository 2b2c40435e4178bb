"""Batches that are committed before they are sent, so that a repeat has the same events and key."""

from collections import Counter, defaultdict, deque
from itertools import islice

from msgspec import UNSET
from msgspec.structs import replace

from lyftctl.sdk.batch import Chunk, Turn
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.source import Source, Taken

OUTBOX = "outbox:"
"""Followed by a batch's key, which sorts by age."""
HOLDING = "holding its events"
"""How a sender begins to say why it waits."""
EVENTS_IN_SIGHT = 32
"""A sender sees whole batches behind its own, until they hold this many events."""


def box(commit: Commit, batch: Chunk) -> None:
    commit.marks[batch.step, f"{OUTBOX}{batch.batch_key}"] = batch if batch.data else None


class Outbox(Source):
    """Gives each committed batch back to the job, whose worker then sends it.

    A sender may put a batch off, so that the worker can get on with the input and make later ones. It then
    puts off those that follow too, and the outbox begins a new round from the oldest.
    """

    steady = False

    def __init__(self, context: JobContext) -> None:
        self._unsent: dict[str, deque[Chunk]] = defaultdict(deque)
        """By step, oldest first."""
        self._given: Counter[str] = Counter()
        """How many of those the worker has been given in this round."""
        self._round: Counter[str] = Counter()
        self._put_off: set[str] = set()
        """The steps whose oldest batch goes alone, which leaves the worker room for input."""
        self._causes: dict[str, str] = {}
        """What each step has last said that it waits for, since it last sent a batch."""
        self._blocked = False
        for step in context.job.steps:
            saved = context.progress.marks(step.name, OUTBOX, Chunk)
            own = filter(context.job.takes, sorted(saved))
            self._unsent[step.name] += (replace(saved[key], step=step.name) for key in own)

    def take(self, budget: int) -> Taken | None:
        ready = [
            batches[self._given[step]]
            for step, batches in self._unsent.items()
            if self._given[step] < (1 if step in self._put_off else len(batches))
        ]
        if not ready:
            return None
        batch = min(ready, key=lambda it: str(it.batch_key))
        turn = self._turn(batch.step, self._given[batch.step])
        self._given[batch.step] += 1
        return Taken(replace(batch, turn=turn))

    def _turn(self, step: str, place: int) -> Turn:
        batches, behind, events = self._unsent[step], [], 0
        for batch in islice(batches, place + 1, None):
            behind.append(batch)
            if (events := events + len(batch.lines or ())) >= EVENTS_IN_SIGHT:
                break
        after = batches[place - 1].batch_key if place else None
        return Turn(self._round[step], after, behind, wants_more=events < EVENTS_IN_SIGHT)

    def exhausted(self) -> bool:
        return not any(self._unsent.values())

    def committed(self, commit: Commit) -> None:
        for (step, key), batch in commit.marks.items():
            if not key.startswith(OUTBOX):
                continue
            if batch is None:
                self._forget_oldest(step)
            elif batch.turn is UNSET:
                self._unsent[step].append(batch)
            elif batch.turn.round == self._round[step]:
                self._round[step] += 1
                self._given[step] = 0
                self._put_off.add(step)

    def _forget_oldest(self, step: str) -> None:
        self._unsent[step].popleft()
        self._given[step] -= 1
        self._put_off.discard(step)
        self._causes.pop(step, None)

    def held_up(self, cause: str | None) -> None:
        self._blocked = cause is not None
        for step, batches in self._unsent.items():
            if batches and cause and cause.startswith(f"step {step}: {HOLDING}"):
                self._causes[step] = cause

    def faults(self) -> list[str]:
        """A worker says nothing of a batch that it has put off, and the job must not look healthy then."""
        return [] if self._blocked else list(self._causes.values())
