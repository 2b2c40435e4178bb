"""Looks at what there is of each output of a run. It changes nothing."""

from pathlib import Path

from msgspec.structs import replace

from lyftctl.control.deployments.ownership import Claims
from lyftctl.control.deployments.records import is_torn_down, site_of
from lyftctl.control.teardown.provenance import label
from lyftctl.control.teardown.tracking import Tracker
from lyftctl.model.errors import LyftError, describe
from lyftctl.model.ledger import DELIVERED
from lyftctl.model.manifest import Owned
from lyftctl.model.plan import Deployment
from lyftctl.model.teardown import Fate, Settlement
from lyftctl.registry import resource_of, role_of
from lyftctl.sdk.resource import Contents, Role
from lyftctl.sdk.site import Site
from lyftctl.sdk.vicinity import identity_of
from lyftctl.state.store import StateStore


class Inspector:
    """One run's outputs as they are now. Its record must have `remains`."""

    def __init__(self, state: StateStore, record: Deployment, site: Site | None = None) -> None:
        assert record.remains
        self.record, self.remains = record, record.remains
        self.site = site or site_of(state, record)
        others = [it for it in state.deployments().values() if it.name != record.name]
        self.claims = Claims.of(state, others)
        self.lasting_claims = Claims.of(state, (it for it in others if not is_torn_down(it)))
        """`claims`, without those of deployments that are being destroyed along with this one."""
        self.tracker = Tracker(state, record, self.site)

    def settlement(self, thing: Owned) -> Settlement:
        return self.after_purging(self.remains.settlements.get(label(thing), Settlement()))

    def after_purging(self, done: Settlement) -> Settlement:
        """Counts as removed the traces that a purge set out to remove, and that are gone."""
        if not done.purging:
            return done
        gone = {it for it in done.purging if identity_of(Path(it.path)) != it.identity}
        return replace(
            done,
            removed=done.removed + sum(it.events for it in gone),
            cleared=done.cleared or any(it.how != "replaced" or self.remains.blind for it in gone),
            traces=[it for it in done.traces if it not in gone],
            purging=[],
        )

    def stays(self, thing: Owned) -> bool:
        return thing.is_kept and not self.settlement(thing).purged

    def look(self, thing: Owned) -> Fate:
        """Counts an output by names and sizes. `action` says only whether the workflow keeps it."""
        fate = Fate(thing.kind, thing.address, self.record.run_id, "keep" if self.stays(thing) else "remove")
        try:
            contents, done = resource_of(self.site, thing).contents(), self.settlement(thing)
            removed = done.removed + max(0, (done.removing or 0) - contents.events)
            lacking = max(0, self._committed(thing, contents) - removed - contents.events)
            absent = self._is_absent(thing, contents) and not done.cleared and done.removing is None
            traces, more_links = self.tracker.traces(thing, done, bool(lacking or absent))
        except (OSError, LyftError) as error:
            return replace(fate, action="keep" if self.stays(thing) else "hold", error=describe(error))
        return replace(
            fate,
            events=contents.events,
            size=contents.size,
            lacking=lacking,
            absent=absent,
            links=contents.links + more_links,
            hidden=contents.hidden,
            traces=traces,
        )

    def _committed(self, thing: Owned, contents: Contents) -> int:
        if contents.committed is not None:
            return contents.committed
        # A step's count is this output's only if the step never had another.
        same_step = (it for it in self.record.owned if it.step == thing.step and role_of(it) is not Role.EDGE)
        is_sole = sum(role_of(it).holds_events for it in same_step) == 1
        return self.site.progress.count(thing.step, DELIVERED) if is_sole else 0

    def _is_absent(self, thing: Owned, contents: Contents) -> bool:
        resource = resource_of(self.site, thing)
        if self.remains.blind:
            return not resource.occupants()
        if contents.absent and resource.on_disk == "folder":
            return not self.tracker.vicinity.moved_folders(thing.address, resource.path)
        return contents.absent

    def open_outputs(self) -> list[Owned]:
        """The outputs and edges that destroy has not finished with, and those that have come back."""
        return [it for it in self.record.owned if role_of(it).holds_events and self._is_open(it)]

    def _is_open(self, thing: Owned) -> bool:
        resource = resource_of(self.site, thing)
        if not (self.settlement(thing).closed and resource.on_disk):
            return True  # a server may list an event long after it took it
        try:
            return bool(resource.observe())
        except (OSError, LyftError):
            return True


def needs_acceptance(thing: Owned, fate: Fate, done: Settlement) -> bool:
    """Whether, after this fate, audit will fail over a part of the output that is missing or elsewhere."""
    if fate.action == "keep":
        return bool(min(fate.unfound, done.missed)) and not is_accepted(fate, done)
    traces = fate.left
    links = any(it.how == "linked" for it in traces) or fate.unfound_links or done.lost_links
    missing = fate.unfound or fate.is_unaccounted
    displaced = (missing and not thing.consumed) or any(it.how not in ("linked", "forked") for it in traces)
    return bool((links and not done.links_accepted) or (displaced and not is_accepted(fate, done)))


def is_accepted(fate: Fate, done: Settlement) -> bool:
    lacking = min(fate.unfound, done.missed) if fate.action == "keep" else fate.lacking
    return done.accepted is not None and lacking <= done.accepted
