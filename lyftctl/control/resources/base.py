from abc import ABC, abstractmethod
from pathlib import Path

from lyftctl.engine.storage.checkpoints import Commit
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.model.manifest import Owned


class Resource(ABC):
    def path(self, site: Site, thing: Owned) -> Path | None:
        """Where it is, if it is on this machine's disk."""
        return None

    def folder(self, site: Site, thing: Owned) -> Path | None:
        """The folder that it needs."""
        return None

    def conflict(self, site: Site, thing: Owned, ours: bool) -> str | None:
        """Why the deployment cannot make it, or go on using it if it is `ours` already."""
        return None

    def is_missing(self, site: Site, thing: Owned) -> bool:
        """Whether apply has to make it."""
        return False

    def create(self, site: Site, thing: Owned, commit: Commit) -> None: ...

    @abstractmethod
    def observe(self, site: Site, thing: Owned) -> list[str]:
        """The addresses of what there is of it now. Asks the system, and raises if that fails."""

    def is_removable(self, site: Site, thing: Owned) -> bool:
        return bool(self.observe(site, thing))

    @abstractmethod
    def remove(self, site: Site, thing: Owned) -> None:
        """Removes only what the deployment made. What is gone already is no error."""

    def examine(self, site: Site, thing: Owned) -> Holding | None:
        """The events that it holds, if it is an output."""
        return None
