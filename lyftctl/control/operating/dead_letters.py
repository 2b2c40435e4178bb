"""Looking at dead letters, choosing among them, and writing them off."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from lyftctl.control.deployments.journal import journalled
from lyftctl.control.deployments.records import find, site_of
from lyftctl.engine.checkpoints.database import DiskFull
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import GAPS, WRITTEN_OFF, DeadLetter
from lyftctl.model.plan import Deployment
from lyftctl.model.results import quietly
from lyftctl.model.text import plural, some
from lyftctl.sdk.progress import CheckpointStore, Commit
from lyftctl.sdk.site import Site
from lyftctl.sdk.system.crash_points import crash_points
from lyftctl.state.store import StateStore

DISCARD = "dead-letters discard"
MOST_IN_A_COMMIT = 20_000


@dataclass(frozen=True)
class Chosen:
    """The dead letters that a command means, oldest first. They are read anew each time, and never held."""

    site: Site
    record: Deployment
    step: str | None
    ids: frozenset[int]
    total: int = 0
    newest: int = 0
    """The last id among them, so that none that arrives while a question waits is written off unseen."""

    def __iter__(self) -> Iterator[DeadLetter]:
        if self.total:
            with self.site.run.checkpoints() as checkpoints:
                yield from self.read(checkpoints)

    def read(self, checkpoints: CheckpointStore, after: int = 0) -> Iterator[DeadLetter]:
        return takewhile(
            lambda it: it.id <= self.newest, checkpoints.dead_letters(self.step, after, self.ids)
        )


def matching(state: StateStore, name: str | None, step: str | None, ids: Sequence[int]) -> Chosen:
    """A deployment's dead letters, narrowed down by `step` and `ids`."""
    record = find(state, name)
    return choose(site_of(state, record), record, step, ids)


def choose(site: Site, record: Deployment, step: str | None, ids: Sequence[int]) -> Chosen:
    """The dead letters that match. A step or an id that is not there is an error."""
    steps = record.manifest.steps()
    if step is not None and step not in steps and step not in site.progress.counts:
        raise LyftError(f"{record.name} has no step called {step}", f"Its steps are: {some(steps)}.")
    chosen = Chosen(site, record, step, frozenset(ids))
    if site.progress.dead_letters:
        with site.run.checkpoints() as checkpoints:
            total, newest = checkpoints.count_dead_letters(step, chosen.ids)
        chosen = replace(chosen, total=total, newest=newest)
    if chosen.total < len(chosen.ids):
        unseen, place = chosen.ids - {it.id for it in chosen}, f" at step {step}" if step else ""
        raise LyftError(
            f"{record.name} has no dead letter {some(f'#{id}' for id in unseen)}{place}",
            f"See `lyftctl dead-letters list {record.name}`. One that fails again gets a new id.",
        )
    return chosen


def discard(state: StateStore, chosen: Chosen) -> int:
    """Returns how many it wrote off. With none, it still gives back space that an interrupted one left."""
    name = chosen.record.name
    if not chosen.site.run.has_checkpoints():
        return 0
    with chosen.site.run.checkpoints() as checkpoints:
        checkpoints.keep_jobs_out_if_full()  # before the lock lets go of the state's reserve
        with state.lock(name, DISCARD):
            if not chosen.total:
                checkpoints.shrink()
                return 0
            with (
                journalled(state, name, DISCARD, "", quietly) as journal,
                journal.effect("remove", "dead-letters", f"({plural(chosen.total, 'event')})"),
            ):
                count = _write_off(checkpoints, chosen)
                checkpoints.shrink()
    return count


def _write_off(checkpoints: CheckpointStore, chosen: Chosen) -> int:
    """Removes the letters in commits that fit the disk, which must hold a journal of what each removes."""
    count, after, most = 0, 0, MOST_IN_A_COMMIT
    while commit := _written_off(islice(chosen.read(checkpoints, after), most)):
        try:
            with crash_points("write-off"):
                checkpoints.commit(commit)
        except DiskFull:
            if most == 1:
                raise
            checkpoints.shrink()
            most = max(1, len(commit.resolved) // 4)
        else:
            count, after = count + len(commit.resolved), commit.resolved[-1]
            most = min(2 * most, MOST_IN_A_COMMIT)
    return count


def _written_off(letters: Iterable[DeadLetter]) -> Commit:
    commit = Commit()
    for letter in letters:
        commit.resolved.append(letter.id)
        commit.counts[letter.record.step, WRITTEN_OFF] += 1
        commit.counts[letter.record.step, GAPS] -= letter.record.gap
    return commit
