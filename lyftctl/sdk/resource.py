"""Something that a deployment owns: how to make it, look at it and remove it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from lyftctl.model.manifest import Owned
from lyftctl.model.results import Finding
from lyftctl.model.teardown import Trace
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import Site
from lyftctl.sdk.vicinity import Vicinity


@dataclass(frozen=True)
class Inventory:
    """The segments or rotated files that an output has now. Their numbers rise as they are made."""

    parts: list[tuple[int, int]]
    """The number of each, and how many events it holds."""
    latest: int
    """No part that has been committed has a higher number, and each later one will."""
    committed: int
    """Events in all the parts that were ever committed."""

    @property
    def lacking(self) -> int:
        return max(0, self.committed - sum(events for _, events in self.parts))


@dataclass(frozen=True)
class Contents:
    """What an output or an edge holds at its place now, by names and sizes."""

    events: int
    """How many events were written to the parts that are there."""
    committed: int | None
    """How many it should hold. None if only its step's ledger can tell."""
    size: int | None = None
    """In bytes, with whatever else its removal would take, such as old versions."""
    absent: bool = False
    """The file or folder itself was made, and is not at its place. That matters when it held no event."""
    links: int = 0
    """How many more names its files have."""
    hidden: int = 0
    """Events in parts that someone has deleted, and that the place still has as old versions."""


@dataclass
class Readback:
    """What a look at an output found."""

    events: int
    lines: Callable[[], Iterator[bytes]] | None
    """Reads its events as JSON. None if it does not hold JSON."""
    faults: list[str] = field(default_factory=list)
    exact: bool = True
    """False where delivery is at least once, or others write too: extra lines are then no fault."""
    missing: int = 0
    """Events in files or segments that are gone, which no job has accounted for."""
    away: int = 0
    """What to add to the ledger's count of the events that were rotated out of verify's reach."""
    others: int = 0
    """Lines beside its events, in a file that others write to. They may be repeats."""


class Resource(ABC):
    holds_events: ClassVar[bool] = False
    """It is an output or an edge, and has `contents`."""
    is_local: ClassVar[bool] = False
    """It is on a disk, at its `path`."""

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

    def occupants(self, site: Site, thing: Owned) -> list[str]:
        """What `observe` finds, and whatever else has taken its name."""
        return self.observe(site, thing)

    def is_anothers(self, site: Site, thing: Owned) -> bool:
        """Whether another state has claimed its place."""
        return False

    def is_removable(self, site: Site, thing: Owned) -> bool:
        return bool(self.observe(site, thing))

    @abstractmethod
    def remove(self, site: Site, thing: Owned) -> None:
        """Removes only what the deployment made, altered or not. What is gone already is no error."""

    def examine(self, site: Site, thing: Owned) -> Readback | None:
        """The events that it holds, if it is an output."""
        return None

    def contents(self, site: Site, thing: Owned) -> Contents:
        """Raises if it cannot be looked at. It needs no marks but those of the deployment as a whole."""
        return Contents(0, 0)

    def pinned(self, site: Site, thing: Owned) -> dict[str, bytes]:
        """Marks to put right for a tombstone, which has no sign to know its files by."""
        return {}

    def alterations(self, site: Site, thing: Owned) -> list[str]:
        """Each way in which it is not as written, or cannot be shown to be. This reads every byte."""
        return []

    def traces(self, site: Site, thing: Owned, vicinity: Vicinity, lacking: bool) -> list[Trace]:
        """What there is of it under other names. `lacking` says that its place is short of events."""
        return []

    def release_in(self, site: Site, thing: Owned, folder: Path) -> None:
        """Removes its signs from a folder that it was once in."""

    def warnings(self, site: Site, thing: Owned) -> list[str]:
        """What a plan should say of it, such as that destroy will be unable to remove all of it."""
        return []

    def side_effects(self, site: Site, thing: Owned) -> list[Finding]:
        """What else its use has left, which destroy does not remove and audit must list."""
        return []

    def is_unclaimed(self, site: Site, thing: Owned) -> bool:
        """Whether it is a place that takes a claim, and this state has yet to make one there."""
        return False

    def claim(self, site: Site, thing: Owned, commit: Commit) -> None:
        """Raises Claimed if another state holds the place. `create` may make the claim instead."""

    def release(self, site: Site, thing: Owned) -> None:
        """Destroy calls this for one that it keeps, to remove the signs that were kept with it."""

    def beyond(self, site: Site, thing: Owned) -> int | None:
        """If the place is newer than the site's progress, how many events more it has had."""
        return None

    def take_over(self, site: Site, thing: Owned, commit: Commit) -> None:
        """Note in the commit all that `beyond` found. No job is running."""

    def inventory(self, site: Site, thing: Owned) -> Inventory:
        return Inventory([], 0, 0)

    def missing(self, site: Site, thing: Owned) -> int:
        """How many of the events ever committed to it are gone. Status polls this, so it must be cheap."""
        return self.inventory(site, thing).lacking

    def damage(self, site: Site, thing: Owned) -> str | None:
        """What else a cheap look shows to be wrong with it."""
        return None
