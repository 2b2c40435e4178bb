"""Decides what destroy may do with each output. It changes nothing."""

import dataclasses
import os
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from lyftctl.control.deployments.ownership import real_path
from lyftctl.control.deployments.records import bare_site
from lyftctl.control.teardown.inspection import Inspector, is_accepted
from lyftctl.control.teardown.provenance import UNKEPT, Repeatability, label
from lyftctl.model.consents import ACCEPT_MISSING
from lyftctl.model.errors import LyftError, describe
from lyftctl.model.manifest import Owned
from lyftctl.model.plan import DeploymentPlan
from lyftctl.model.teardown import Fate, Provenance
from lyftctl.model.text import plural
from lyftctl.registry import resource_of, role_of
from lyftctl.sdk.resource import Role
from lyftctl.sdk.site import Doomed
from lyftctl.sdk.tallies import tally_of
from lyftctl.state.store import StateStore

IN_USE = "it is in use by the deployment"


def doomed_by(state: StateStore, parts: Iterable[DeploymentPlan]) -> Doomed:
    """The outputs that these plans remove for good. A deployment that read one cannot count on it."""
    files, runs, folders = set[str](), set[str](), set[str]()
    for part in parts:
        final = {
            (it.run_id, it.kind, it.address) for it in part.fates if it.action == "remove" and it.reasons
        }
        runs.update(run_id for run_id, _, _ in final)
        record = state.deployment(part.name) if final else None
        for run in (record, *record.earlier) if record else ():
            for thing in (it for it in run.owned if (run.run_id, it.kind, it.address) in final):
                resource = resource_of(bare_site(state, run), thing)
                if resource.on_disk == "file":
                    files.add(os.path.realpath(resource.path))
                elif resource.on_disk and not resource.names_files_by_run:
                    folders.add(os.path.join(os.path.realpath(resource.path), ""))
    return Doomed(frozenset(files), frozenset(runs), frozenset(folders))


class Judge:
    """Decides for each output of one run whether destroy removes it, keeps it or holds it back."""

    def __init__(self, inspector: Inspector, doomed: Doomed) -> None:
        self.inspector, self._site = inspector, inspector.site
        self._inputs = Repeatability(dataclasses.replace(inspector.site, doomed=doomed))

    def decide(self, thing: Owned, purge: bool, accepts: Callable[[Fate], bool]) -> Fate:
        """The output's fate. This reads every byte of one that could be removed."""
        fate = self.inspector.look(thing)
        has_any = fate.is_there or any(it.removable or it.how != "replaced" for it in fate.traces)
        if thing.shareable:
            return replace(fate, reasons=["it was there before"])
        if fate.action == "keep" and (fate.error or not (purge and has_any)):
            return replace(fate, reasons=["retained"])
        if fate.error:
            return replace(fate, reasons=[fate.error])
        if has_any and (user := self._other_user(thing)):
            return replace(fate, action="hold", reasons=[f"{IN_USE} {user}"])
        accept = accepts(fate)
        changes = self._changes(thing) or ([] if accept else self._doubts(thing, fate))
        return self._weighed(thing, fate, changes, purge, accept)

    def decide_unread(self, thing: Owned, seen: Fate, purge: bool) -> Fate:
        """The fate, for a preview, of an output that changes too fast to be compared with its checkpoint."""
        fate = replace(seen, lacking=0, absent=False, traces=[], links=0)
        return fate if fate.action == "keep" or fate.error else self._weighed(thing, fate, [], purge, False)

    def _weighed(self, thing: Owned, fate: Fate, changes: list[str], purge: bool, accept: bool) -> Fate:
        known = self.inspector.record.provenance.get(label(thing), Provenance(unknown=UNKEPT))
        loss = self._loss(thing, fate, known)
        objections = changes + ([] if known.expendable else loss)
        if fate.links and not (accept or self.inspector.settlement(thing).links_accepted):
            objections.append(f"its bytes would stay under {plural(fate.links, 'other name')} (hard links)")
        if objections and not purge:
            return replace(fate, action="hold", reasons=objections)
        needs_purge = objections or self.inspector.stays(thing) or any(it.removable for it in fate.traces)
        return replace(fate, action="remove", reasons=changes + loss, purged=purge and bool(needs_purge))

    def _other_user(self, thing: Owned) -> str | None:
        """The live deployment, if any, that now appends to a file which an earlier destroy kept."""
        path, claims = real_path(self._site, thing), self.inspector.claims
        return claims.things[path] if path and path in claims.files else None

    def _changes(self, thing: Owned) -> list[str]:
        try:
            return resource_of(self._site, thing).alterations()
        except (OSError, LyftError) as error:
            return [f"it cannot be read back: {describe(error)}"]

    def _doubts(self, thing: Owned, fate: Fate) -> list[str]:
        """A plugin's place has one checksum for all its events, so a loss could hide an edit of the rest."""
        is_short = (
            fate.events and fate.lacking and not thing.consumed and tally_of(self._site.progress, thing)
        )
        if not is_short or is_accepted(fate, self.inspector.settlement(thing)):
            return []
        return [
            f"it lacks events, so the rest may have been changed; {ACCEPT_MISSING} removes them unchecked"
        ]

    def _loss(self, thing: Owned, fate: Fate, known: Provenance) -> list[str]:
        """Why the events that its removal would destroy cannot be made again."""
        if role_of(thing) is Role.EDGE:  # its events are undelivered, and their loss has a consent of its own
            return []
        # An earlier destroy that could only hide events has had the consent to remove them.
        hidden = 0 if self.inspector.settlement(thing).cleared else fate.hidden
        has_events = fate.events or hidden or any(trace.events for trace in fate.traces)
        why = self._inputs.why_irreplaceable(known) if has_events else None
        return [why] if why else []
