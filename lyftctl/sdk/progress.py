"""A deployment's progress, and the changes to it that are saved together or not at all."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import msgspec

from lyftctl.model.ledger import DeadLetter, Failed

FIRST_NAME = "first-name"
"""The mark of a step that has been renamed."""
DEPLOYMENT = ""
"""Stands for the step in marks that belong to none."""
Mark = TypeVar("Mark")


@dataclass
class Commit:
    """Changes that are saved as one."""

    marks: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By step and key. None removes a mark."""
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Added to the counters, by step and name."""
    dead: list[Failed] = field(default_factory=list)
    resolved: list[int] = field(default_factory=list)
    """Dead letters to remove."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Steps to rename, before all else."""
    inputs: set[io.RawIOBase] = field(default_factory=set)
    """Open input files that its positions point into. Whoever saves it makes them durable first."""

    def __bool__(self) -> bool:
        return bool(self.marks or self.counts or self.dead or self.resolved or self.renamed)

    def absorb(self, later: "Commit") -> None:
        self.marks.update(later.marks)
        self.counts.update(later.counts)
        self.dead += later.dead
        self.resolved += later.resolved
        self.inputs |= later.inputs


@dataclass(frozen=True)
class Progress:
    """The checkpoint at one moment."""

    saved: dict[str, dict[str, bytes]] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    dead_letters: int = 0

    def mark(self, step: str, key: str, shape: type[Mark]) -> Mark | None:
        value = self.saved.get(step, {}).get(key)
        return None if value is None else msgspec.json.decode(value, type=shape)

    def marks(self, step: str, prefix: str, shape: type[Mark]) -> dict[str, Mark]:
        """A step's marks whose keys start with the prefix, by the rest of the key."""
        return {
            key.removeprefix(prefix): msgspec.json.decode(value, type=shape)
            for key, value in self.saved.get(step, {}).items()
            if key.startswith(prefix)
        }

    def count(self, step: str, name: str) -> int:
        return self.counts.get(step, {}).get(name, 0)

    def first_names(self, steps: Iterable[str]) -> dict[str, str]:
        """What each was called before any rename. Idempotency keys are made from that."""
        saved = ((step, self.mark(step, FIRST_NAME, str)) for step in self.saved)
        known = {step: name for step, name in saved if name}
        return {step: first_name(known, step) for step in steps}

    def renamed(self, moves: Mapping[str, str]) -> "Progress":
        """As it will be once these steps have their new names."""
        saved, counts = dict(self.saved), dict(self.counts)
        for old, new in moves.items():
            saved[new] = saved.get(new, {}) | saved.pop(old, {})
            counts[new] = dict(Counter(counts.get(new)) + Counter(counts.pop(old, None)))
        return Progress(saved, counts, self.dead_letters)


def first_name(known: Mapping[str, str], step: str) -> str:
    """A new step that takes a name which another once had must not share that one's keys."""
    name = known.get(step, step)
    while step not in known and name in known.values():
        name += "'"
    return name


class CheckpointStore(Protocol):
    """The saved progress, for a source or a sink that must read or write it between a job's commits."""

    def read(self) -> Progress: ...

    def mark(self, step: str, key: str, shape: type[Mark]) -> Mark | None: ...

    def marks(self, steps: Iterable[str], prefix: str, shape: type[Mark]) -> dict[tuple[str, str], Mark]: ...

    def commit(self, commit: Commit) -> None: ...

    def confirm(self) -> None:
        """Raises if another copy of this job has taken over, as can happen on a cluster."""

    def dead_letters(
        self, step: str | None = None, after: int = 0, ids: Collection[int] = ()
    ) -> Iterator[DeadLetter]: ...

    def count_dead_letters(self, step: str | None = None, ids: Collection[int] = ()) -> tuple[int, int]:
        """How many there are, and the id of the newest."""

    def keep_jobs_out_if_full(self) -> None:
        """On a full disk, locks the checkpoints until they are closed, so that no job takes the room made."""

    def shrink(self) -> None:
        """Gives the disk back the space of what has been removed."""
