"""What a person has allowed one destroy to do."""

from collections.abc import Sequence

from msgspec.structs import replace

from lyftctl.control.teardown.fates import Judge
from lyftctl.model.consents import ACCEPT_MISSING, PURGE
from lyftctl.model.manifest import Owned
from lyftctl.model.teardown import Fate
from lyftctl.registry import resource_class


class Permits:
    """The consents of one destroy, as they bear on each output.

    A flag given now covers whatever there is. One saved in a plan covers what the plan showed.
    """

    def __init__(self, now: Sequence[str], planned: Sequence[str] = (), shown: Sequence[Fate] = ()) -> None:
        self._now, self._planned = now, planned
        self._shown = {(it.run_id, it.kind, it.address): it for it in shown}

    def has(self, flag: str) -> bool:
        return flag in (*self._now, *self._planned)

    def decide(self, judge: Judge, thing: Owned) -> Fate:
        shown = self._shown.get((judge.inspector.record.run_id, thing.kind, thing.address))
        purge = PURGE in self._now or bool(PURGE in self._planned and shown and shown.purged)
        fate = judge.decide(thing, purge, self.accepts)
        if PURGE in self._now or not (shown and fate.purged):
            return fate
        if _exceeds(thing, fate, shown):
            return replace(fate, action="hold", reasons=["it has changed since the plan"], purged=False)
        listed = set(shown.traces)
        return replace(
            fate, traces=[it if it in listed else replace(it, removable=False) for it in fate.traces]
        )

    def accepts(self, fate: Fate) -> bool:
        if ACCEPT_MISSING in self._now:
            return True
        shown = self._shown.get((fate.run_id, fate.kind, fate.address))
        if ACCEPT_MISSING not in self._planned or shown is None:
            return False
        grown = (fate.lacking > shown.lacking, fate.absent > shown.absent, fate.links > shown.links)
        return not any(grown) and len(fate.traces) <= len(shown.traces)


def _exceeds(thing: Owned, fate: Fate, shown: Fate) -> bool:
    """Whether it has outgrown the plan. A remote size is ignored, as bookkeeping adds to it at a stop."""
    has_grown = resource_class(thing).on_disk and (fate.size or 0) > (shown.size or 0)
    return has_grown or fate.events > shown.events or not set(fate.reasons) <= set(shown.reasons)
