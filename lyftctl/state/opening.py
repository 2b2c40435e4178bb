"""Finds the kind of state that a location names."""

from pathlib import Path

from lyftctl.state.folder import FolderState
from lyftctl.state.store import StateStore


def open_state(location: str | Path) -> StateStore:
    """The state in this folder. Nothing is read or made until it is used."""
    return FolderState(Path(location))
