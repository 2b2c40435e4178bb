"""Works out what the destroy of version 0.1.0 did, for its tombstones have no `remains`."""

import os
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from lyftctl.control.teardown.provenance import UNKEPT, destinations, label
from lyftctl.model.ledger import DELIVERED
from lyftctl.model.manifest import Owned
from lyftctl.model.plan import Deployment
from lyftctl.model.teardown import Provenance, Remains, Settlement
from lyftctl.registry import resource_class, role_of
from lyftctl.sdk.resource import Role
from lyftctl.state.store import StateStore


def with_remains(state: StateStore, record: Deployment) -> Deployment:
    unseen = set(map(label, _unseen(state, record)))
    outputs = [it for it in record.owned if role_of(it).holds_events]
    removed = [label(it) for it in outputs if label(it) not in unseen and not it.is_kept]
    # It knew nothing of old versions in S3 or of variables that a token cannot see, so those get a new look.
    pending = {
        label(it) for it in record.owned if not resource_class(it).on_disk or it.address in record.left
    }
    remains = Remains(
        settlements=dict.fromkeys(removed, Settlement(cleared=True, closed=True)),
        unseen_folders=[
            it.address for it in record.owned if role_of(it) is Role.FOLDER and label(it) in unseen
        ],
        blind=True,
        pending=sorted(pending | {*map(label, outputs)} - {*removed}),
    )
    sources = {label(it): Provenance(unknown=UNKEPT) for it in outputs}
    return replace(record, provenance=sources, destinations=destinations(record), remains=remains)


def _unseen(state: StateStore, record: Deployment) -> Iterator[Owned]:
    """The things that 0.1.0 called gone without having found them. Its journal tells what it removed."""
    latest = dropwhile(lambda it: it.command != "destroy", reversed(state.operations(record.name)))
    destroys = takewhile(lambda it: it.command == "destroy", latest)
    intents = {entry.intent for operation in destroys for entry in operation.entries}
    counts = (record.last_look and record.last_look.counts) or {}
    for thing in (
        it for it in record.owned if resource_class(it).on_disk and f"remove {label(it)}" not in intents
    ):
        # There was nothing to remove in an edge that was drained, or in a store that never had an event.
        had_events = role_of(thing) is not Role.EDGE and counts.get(thing.step, {}).get(DELIVERED)
        if had_events or (record.folder_was_gone and not os.path.isabs(thing.address)):
            yield thing
