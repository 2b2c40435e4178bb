"""Plan, apply, verify and destroy event pipelines. `Project` does all that the `lyftctl` command does."""

from importlib import import_module
from typing import TYPE_CHECKING

from lyftctl.model.release import __version__

if TYPE_CHECKING:
    from lyftctl.library.project import Project
    from lyftctl.model.errors import LyftError, Problem

__all__ = ["LyftError", "Problem", "Project", "__version__"]

_HOMES = {"Project": "library.project", "LyftError": "model.errors", "Problem": "model.errors"}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these

    def __getattr__(name: str) -> object:
        """Every job and command imports this package, so the public names are loaded on first use."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
