"""Finding a recorded deployment, and where it lives."""

import difflib
import os
from pathlib import Path

from lyftctl.control.statedb import State
from lyftctl.engine.storage.checkpoints import Checkpoints, Progress
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.errors import LyftError
from lyftctl.model.plan import Deployment, Source
from lyftctl.model.text import some


def base_of(state: State, source: Source) -> Path:
    return Path(os.path.normpath(state.folder / source.base))


def site_of(state: State, record: Deployment) -> Site:
    """Reads the checkpoint. A run that has not got as far as its folder has no progress."""
    run, progress = state.run_folder(record.name, record.run_id), Progress()
    being_removed = record.phase in ("destroying", "destroyed") and not run.checkpoints.exists()
    if run.path.exists() and not being_removed:
        with Checkpoints.open(run.checkpoints) as checkpoints:
            progress = checkpoints.read().renamed(record.moves)  # in case an apply was cut off
    return Site(base_of(state, record.source), run, record.run_id, progress)


def alive(record: Deployment | None) -> Deployment | None:
    return record if record and record.phase != "destroyed" else None


def recorded(state: State) -> dict[str, Deployment]:
    """A missing state is an error, since a wrong --state must never look like "all clean"."""
    if not state.exists():
        raise LyftError(
            f"there is no state at {state.folder}", "Run `lyftctl apply` first, or give --state DIR."
        )
    return state.deployments()


def find(
    state: State, name: str | None, *, destroyed_too: bool = False, among: dict[str, Deployment] | None = None
) -> Deployment:
    """By name, or the only one there is."""
    records = among or recorded(state)
    if name is None:
        names = [it.name for it in records.values() if alive(it)] or list(records)
        if not names:
            raise LyftError(f"the state at {state.folder} holds no deployment", "Run `lyftctl apply` first.")
        if len(names) > 1:
            raise LyftError(f"there are several deployments: {some(names)}", "Name the one you mean.")
        name = names[0]
    if name not in records:
        close = difflib.get_close_matches(name, records, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It holds: {some(records) or 'nothing'}."
        raise LyftError(f"the state at {state.folder} has no deployment called {name}", hint)
    if not (destroyed_too or alive(records[name])):
        raise LyftError(f"{name} has been destroyed", f"`lyftctl audit {name}` shows what is left of it.")
    return records[name]


def find_all(state: State, name: str | None) -> list[Deployment]:
    """The one named, or every one, tombstones included."""
    return list(recorded(state).values()) if name is None else [find(state, name, destroyed_too=True)]


def interruption(state: State, name: str) -> str | None:
    for operation in state.operations(name, last=1):
        if operation.outcome == "interrupted":
            undone = [entry.intent for entry in operation.entries if not entry.done]
            doing = f" while about to {undone[-1]}" if undone else ""
            return f"the {operation.command} of {name} begun at {operation.started} was interrupted{doing}"
    return None
