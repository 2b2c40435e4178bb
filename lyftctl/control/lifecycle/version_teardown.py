"""What destroy and audit do about a run's drafts, versions and binding."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from lyftctl.control import catalog, planner
from lyftctl.control.catalog import Entry
from lyftctl.control.deployments import alive
from lyftctl.control.lifecycle.journal import Journal
from lyftctl.control.statedb import State
from lyftctl.model.plan import Change, Deployment, Source
from lyftctl.model.results import Finding
from lyftctl.model.text import some
from lyftctl.model.versions import Draft, Version


def with_unapplied(state: State) -> dict[str, Deployment]:
    """Every record, and an empty one for each deployment that was created but never applied."""
    records = state.deployments()
    for bound in catalog.bindings(state):
        if not alive(prior := records.get(bound.name)):
            version = catalog.version(state, bound.workflow, bound.version)
            source = Source(version.base, catalog.snapshot(state, version).file, prefix=bound.prefix)
            serial = prior.serial if prior else 0
            records[bound.name] = Deployment(
                bound.name, bound.run_id, serial, source, planner.NOTHING, phase="paused"
            )
    return records


def preview(state: State, record: Deployment, together: Collection[str]) -> list[Change]:
    """`together` names all that the same plan destroys."""
    return [
        Change("delete", *catalog.key(entry), "in the state; no other deployment needs it")
        for entry in _used(state, record.name)
        if not _sharers(state, entry) - {record.name, *together}
    ]


def bury(journal: Journal, tombstone: Deployment) -> Deployment:
    """Saves the tombstone and removes the entries as one, so that no crash can part them."""
    state = journal.state
    with state.claiming():
        used = _used(state, tombstone.name)
        tombstone = replace(tombstone, catalogued=[(*catalog.key(it), it.created) for it in used])
        own = [entry for entry in used if not _sharers(state, entry) - {tombstone.name}]
        state.save(tombstone, {key: None for entry in own for key in catalog.removing(entry)})
    return tombstone


def findings(state: State, record: Deployment) -> Iterator[Finding]:
    if record.phase != "destroyed":
        for entry in _used(state, record.name):
            mine = record.phase == "destroying" and not _sharers(state, entry) - {record.name}
            yield Finding(*catalog.key(entry), "residue" if mine else "in use")
        return
    entries: list[Entry] = [*catalog.drafts(state), *catalog.versions(state), *catalog.bindings(state)]
    # With the time, so that what a later cycle stores under the same name is not taken for this run's.
    present = {(*catalog.key(entry), entry.created): entry for entry in entries}
    for kind, address, created in record.catalogued:
        if (found := present.get((kind, address, created))) is None:
            yield Finding(kind, address, "gone")
        elif sharers := _sharers(state, found):
            yield Finding(kind, address, "kept", f"it belongs to {some(sharers)}")
        else:
            yield Finding(kind, address, "residue")


def _used(state: State, name: str) -> list[Entry]:
    """A draft counts unless it holds work that this run never used."""
    if (bound := catalog.binding(state, name)) is None:
        return []
    versions = [it for it in catalog.versions(state) if (it.workflow, it.number) in bound.used]
    drafts = [draft for draft in catalog.drafts(state) if any(_same(draft, it) for it in versions)]
    return [bound, *versions, *drafts]


def _sharers(state: State, entry: Entry) -> set[str]:
    """The deployments that run it, or could roll back to it."""
    if not isinstance(entry, Draft | Version):
        return set()
    same = {(it.workflow, it.number) for it in catalog.versions(state) if _same(entry, it)}
    return {bound.name for bound in catalog.bindings(state) if same.intersection(bound.used)}


def _same(entry: Draft | Version, version: Version) -> bool:
    return (entry.digest, entry.base) == (version.digest, version.base)
