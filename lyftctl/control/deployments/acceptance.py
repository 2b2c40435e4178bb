"""What a person has accepted as missing from an output. It covers what was missing then, and nothing else.

No checkpoint lists an output's segments or rotated files, so those that are gone cannot be named. An
acceptance lists those that were there instead, and any older one that turns up has been put back. The
list may be long, so it has a file of its own, which no job reads.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from lyftctl.connectors.files.writing import rotation
from lyftctl.model.manifest import Owned, digest
from lyftctl.registry import resource_of
from lyftctl.sdk.resource import Inventory
from lyftctl.sdk.site import Site


class Acceptance(Struct, frozen=True):
    latest: int = 0
    """The number of the latest part that had been committed."""
    present: set[int] = set()
    in_parts: int = 0
    """Events in the parts that were gone."""
    in_live_file: int = 0
    """Events that had gone from a file while it was still being written to."""


class Shortfall(Struct, frozen=True):
    """The delivered events that an output lacks."""

    accepted: int
    unaccepted: int


def _name(thing: Owned) -> str:
    return f"accepted-{digest([thing.kind, thing.address])[:16]}.json"


def _read(site: Site, thing: Owned) -> Acceptance:
    with suppress(msgspec.DecodeError):  # a damaged one excuses nothing
        return msgspec.json.decode(site.run.read(_name(thing)) or b"{}", type=Acceptance)
    return Acceptance()


def _look(site: Site, thing: Owned) -> tuple[Inventory, int]:
    """Its parts, and how many events have gone from its live file."""
    resource = resource_of(site, thing)
    if thing.kind != "file":
        return resource.inventory(), 0
    tally = rotation.tally_of(site, thing.address)
    files = rotation.present(site, thing.address) if tally.files else []
    rotated = Inventory([(it.number, it.events) for it in files], tally.files, tally.events)
    return rotated, max(0, resource.missing() - rotated.lacking)


def accept(site: Site, thing: Owned) -> None:
    found, in_live_file = _look(site, thing)
    acceptance = Acceptance(found.latest, {number for number, _ in found.parts}, found.lacking, in_live_file)
    site.run.write(_name(thing), msgspec.json.encode(acceptance))


def shortfall(site: Site, thing: Owned) -> Shortfall:
    then = _read(site, thing)
    if then == Acceptance():
        return Shortfall(0, max(0, resource_of(site, thing).missing()))
    found, in_live_file = _look(site, thing)
    put_back = sum(events for it, events in found.parts if it <= then.latest and it not in then.present)
    accepted = min(found.lacking, max(0, then.in_parts - put_back)) + min(in_live_file, then.in_live_file)
    return Shortfall(accepted, found.lacking + in_live_file - accepted)


def accepted(site: Site, thing: Owned) -> int:
    return shortfall(site, thing).accepted if site.run.read(_name(thing)) else 0
