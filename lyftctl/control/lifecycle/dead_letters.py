"""Looking at dead letters, choosing among them, and writing them off."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from lyftctl.control.deployments import find, site_of
from lyftctl.control.lifecycle.journal import journalled
from lyftctl.control.statedb import State
from lyftctl.engine.storage.checkpoints import Commit
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import GAPS, WRITTEN_OFF, DeadLetter, Ledger
from lyftctl.model.plan import Deployment
from lyftctl.model.text import plural, some


def list_dead_letters(
    folder: Path, name: str | None, step: str | None = None, limit: int | None = None, ids: Sequence[int] = ()
) -> tuple[list[DeadLetter], int]:
    """The oldest ones, and how many there are in all."""
    state = State(folder)
    record = find(state, name)
    site = site_of(state, record)
    if ids:
        letters = list(chosen(site, record, step, ids))
        return letters[:limit], len(letters)
    _check_step(site, record, step)
    if not site.progress.dead_letters:
        return [], 0
    counts = site.progress.counts
    total = Ledger.of({step: counts.get(step, {})}).dead_letters if step else site.progress.dead_letters
    with site.open_checkpoints() as checkpoints:
        return list(islice(checkpoints.dead_letters(step), limit)), total


def discard(folder: Path, name: str | None, step: str | None = None, ids: Sequence[int] = ()) -> int:
    state = State(folder)
    record = find(state, name)
    with state.lock(record.name, "dead-letters discard"):
        site, commit = site_of(state, record), Commit()
        for letter in chosen(site, record, step, ids):
            commit.resolved.append(letter.id)
            commit.counts[letter.record.step, WRITTEN_OFF] += 1
            commit.counts[letter.record.step, GAPS] -= letter.record.gap
        if commit:
            with (
                journalled(state, record.name, "dead-letters discard", "", lambda activity: None) as journal,
                journal.effect("remove", "dead-letters", f"({plural(len(commit.resolved), 'event')})"),
                site.open_checkpoints() as checkpoints,
            ):
                checkpoints.commit(commit)
    return len(commit.resolved)


def chosen(site: Site, record: Deployment, step: str | None, ids: Sequence[int]) -> Iterator[DeadLetter]:
    """Those that are meant. Read it to the end before acting, since only then is a wrong id refused."""
    _check_step(site, record, step)
    unseen = set(ids)
    if site.progress.dead_letters:
        with site.open_checkpoints() as checkpoints:
            for letter in checkpoints.dead_letters(step):
                if not ids or letter.id in unseen:
                    unseen.discard(letter.id)
                    yield letter
    if unseen:
        place = f" at step {step}" if step else ""
        raise LyftError(
            f"{record.name} has no dead letter {some(f'#{id}' for id in unseen)}{place}",
            f"See `lyftctl dead-letters list {record.name}`. One that fails again gets a new id.",
        )


def _check_step(site: Site, record: Deployment, step: str | None) -> None:
    steps = record.manifest.steps()
    if step is not None and step not in steps and step not in site.progress.counts:
        raise LyftError(f"{record.name} has no step called {step}", f"Its steps are: {some(steps)}.")
