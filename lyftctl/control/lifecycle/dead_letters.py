"""Looking at dead letters, choosing among them, and writing them off."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from lyftctl.control.deployments import find, site_of
from lyftctl.control.lifecycle.journal import journalled
from lyftctl.control.statedb import State
from lyftctl.engine.storage.checkpoints import Commit
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import WRITTEN_OFF, DeadLetter, Ledger
from lyftctl.model.plan import Deployment
from lyftctl.model.text import plural, some


def list_dead_letters(
    folder: Path, name: str | None, step: str | None = None, limit: int | None = None
) -> tuple[list[DeadLetter], int]:
    """The oldest ones, and how many there are in all."""
    state = State(folder)
    record = find(state, name)
    site = site_of(state, record)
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
        for id, owner in chosen(site, record, step, ids).items():
            commit.resolved.append(id)
            commit.counts[owner, WRITTEN_OFF] += 1
        if commit:
            with (
                journalled(state, record.name, "dead-letters discard", "", lambda activity: None) as journal,
                journal.effect("remove", "dead-letters", f"({plural(len(commit.resolved), 'event')})"),
                site.open_checkpoints() as checkpoints,
            ):
                checkpoints.commit(commit)
    return len(commit.resolved)


def chosen(site: Site, record: Deployment, step: str | None, ids: Sequence[int]) -> dict[int, str]:
    """The step of each dead letter that is meant, by id."""
    _check_step(site, record, step)
    wanted, found = set(ids), {}
    if site.progress.dead_letters:
        with site.open_checkpoints() as checkpoints:
            found = {
                it.id: it.record.step for it in checkpoints.dead_letters(step) if not ids or it.id in wanted
            }
    if unknown := wanted - found.keys():
        raise LyftError(
            f"there is no dead letter {some(map(str, unknown))}", "See `lyftctl dead-letters list`."
        )
    return found


def _check_step(site: Site, record: Deployment, step: str | None) -> None:
    steps = record.manifest.steps()
    if step is not None and step not in steps and step not in site.progress.counts:
        raise LyftError(f"{record.name} has no step called {step}", f"Its steps are: {some(steps)}.")
