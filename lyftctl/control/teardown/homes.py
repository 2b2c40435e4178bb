"""The hosts and state folders that a run has lived in. A copy of a state cannot see its original."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from lyftctl.control.deployments.records import site_of
from lyftctl.control.teardown.remedies import Remedies
from lyftctl.executors.jobs import clusters, is_remote
from lyftctl.model.consents import ACCEPT_MISSING
from lyftctl.model.errors import Problem
from lyftctl.model.plan import Deployment
from lyftctl.model.results import Finding
from lyftctl.model.teardown import Home, SeenFolder
from lyftctl.model.text import storable
from lyftctl.registry import resource_of, role_of
from lyftctl.sdk.resource import Role
from lyftctl.sdk.run_store import RunStore
from lyftctl.sdk.site import Site
from lyftctl.sdk.system.disk import identity
from lyftctl.sdk.vicinity import identity_of, real
from lyftctl.state.opening import open_state
from lyftctl.state.store import StateStore

MOST_PLACES = 5
"""Folders remembered for each address. One that is deleted before every run has a new identity each time."""


def _host() -> str:
    return os.uname().nodename


def _is_same_folder(state: StateStore, home: Home) -> bool:
    """Whether the home is this state's very folder. That takes a birth time, as inodes repeat on hosts."""
    return bool(home.identity and home.identity[1]) and home.identity == state.identity


def _is_in_sight(state: StateStore, home: Home) -> bool:
    """Whether the home's jobs show here: by host name or, as a container's changes, by the folder's locks."""
    return home.host in ("", _host()) or _is_same_folder(state, home)


def _is_this(state: StateStore, home: Home) -> bool:
    return _is_same_folder(state, home) or (_is_in_sight(state, home) and _is_at(state, home))


def _is_at(state: StateStore, home: Home) -> bool:
    return open_state(home.state).location == state.location


def _run_in(home: Home, record: Deployment) -> RunStore:
    return open_state(home.state).run(record.name, record.run_id)


def _holds_the_run(state: StateStore, record: Deployment, home: Home) -> bool:
    """Whether it is another state, on a disk that is mounted here, and has not destroyed the run."""
    is_still_it = home.identity in (None, identity_of(real(home.state)))
    return is_still_it and not _is_at(state, home) and _run_in(home, record).exists()


def originals(state: StateStore, record: Deployment) -> list[Home]:
    """The states that this one is a copy of, and that still hold the run."""
    return [home for home in record.homes if _holds_the_run(state, record, home)]


def out_of_sight(state: StateStore, record: Deployment) -> list[Home]:
    return [home for home in record.homes if home.ran_jobs and not _is_in_sight(state, home)]


def _elsewhere(state: StateStore, record: Deployment) -> list[Home]:
    found = [*originals(state, record), *out_of_sight(state, record)]
    return [home for home in record.homes if home in found]


def places(state: StateStore, record: Deployment) -> list[SeenFolder]:
    return [place for home in record.homes if _is_in_sight(state, home) for place in home.places]


def noted(state: StateStore, record: Deployment, site: Site) -> list[Home]:
    """The record's homes, with this state as it is now. It inherits the places of those it succeeded."""
    others = _elsewhere(state, record)
    past = [home for home in record.homes if home not in others and _is_in_sight(state, home)]
    by_address: dict[str, dict[SeenFolder, None]] = {}
    for place in (*(it for home in past for it in home.places), *_places_now(record, site)):
        by_address.setdefault(place.address, {})[place] = None
    ran_jobs = any(it.ran_jobs for it in past) or not all(map(is_remote, record.manifest.jobs))
    known = [place for found in by_address.values() for place in list(found)[-MOST_PLACES:]]
    return [*others, Home(_host(), storable(state.location), state.identity, known, ran_jobs)]


def _places_now(record: Deployment, site: Site) -> Iterator[SeenFolder]:
    for thing in record.owned:
        folder = resource_of(site, thing).folder
        if folder and (found := identity(folder)):
            yield SeenFolder(thing.address, storable(str(real(folder))), found)


def refusal(state: StateStore, record: Deployment, accepts: bool) -> Problem | None:
    """Why a deployment that is up must not be destroyed from this state, or from this host."""
    name, run = record.name, state.run(record.name, record.run_id)
    own = next((home for home in record.homes if _is_this(state, home)), None)
    if own and own.host not in ("", _host()) and run.has_local_jobs():
        return Problem(f"the jobs of {name} are running on {own.host}", hint="Destroy or stop it there.")
    for home in [] if own else originals(state, record):
        hint = f"Destroy it there, with `--state {home.state}`. This copy can simply be deleted."
        return Problem(f"this state is a copy of {home.state}, which still holds {name}", hint=hint)
    for home in [] if own or accepts else out_of_sight(state, record):
        hint = f"Destroy it there. If that host is gone for good, say so with {ACCEPT_MISSING}."
        return Problem(f"{name} was applied on {home.host}, whose jobs cannot be seen from here", hint=hint)
    has_cluster = any(role_of(thing) is Role.JOBS for thing in record.owned)
    places = clusters(site_of(state, record), record.owned) if has_cluster and not accepts else []
    for doubt in filter(None, (cluster.doubt(record) for cluster in places)):
        hint = f"Point the address at that cluster. If it is gone for good, say so with {ACCEPT_MISSING}."
        return Problem(doubt, hint=hint)
    return None


def unaccepted(state: StateStore, record: Deployment) -> list[Home]:
    return [home for home in _elsewhere(state, record) if not home.accepted]


def accepting(state: StateStore, record: Deployment) -> list[Home]:
    waiting = unaccepted(state, record)
    return [replace(home, accepted=True) if home in waiting else home for home in record.homes]


def findings(state: StateStore, record: Deployment) -> Iterator[Finding]:
    remedy = Remedies(record.name).elsewhere
    for home in originals(state, record):
        # A copy can be destroyed only once it has been applied, and has so become a deployment of its own.
        is_up = _run_in(home, record).has_local_jobs()
        why = f"this state is a copy of it, and it still {'runs the jobs' if is_up else 'holds the run'}"
        yield Finding("state", home.state, "residue" if is_up and not home.accepted else "kept", why, remedy)
    for home in out_of_sight(state, record):
        why = "its jobs and files cannot be seen from here"
        yield Finding("host", home.host, "accepted" if home.accepted else "unproven", why, remedy)
