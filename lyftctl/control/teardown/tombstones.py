"""What a record keeps for audit and for later destroys, once its checkpoints are gone."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from lyftctl.clients.urls import without_query
from lyftctl.control import acceptance, discrepancies, scrubbing
from lyftctl.control.deployments import alive, is_torn_down, lost_progress, site_of
from lyftctl.control.resources import KINDS
from lyftctl.control.statedb import State
from lyftctl.control.teardown import provenance
from lyftctl.control.teardown.provenance import label
from lyftctl.engine.storage.checkpoints import DEPLOYMENT
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.remote_checkpoints import CheckpointsGone
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import DELIVERED, TAKEN_OVER
from lyftctl.model.manifest import EDGE_KINDS, Owned
from lyftctl.model.plan import Deployment
from lyftctl.model.teardown import Provenance, Remains, Settlement

LOST = "the state has lost its record of what was read"
OLDER = "it has had events that the state does not know the source of"
UNKEPT = "the state no longer knows what was read"

ELSEWHERE = "elsewhere"
"""Stands among the pending labels for processes, hosts and copies of the state."""


def is_kept(thing: Owned) -> bool:
    return thing.retain or thing.shareable


def blinded(state: State, record: Deployment) -> Deployment:
    """With `remains` if its checkpoints are gone from their bucket, so that nothing tries to read them."""
    try:
        if record.manifest.checkpoints and not record.remains:
            site_of(state, record)
    except CheckpointsGone:
        lost = {label(it): Provenance(unknown=LOST) for it in record.owned if KINDS[it.kind].holds_events}
        return replace(
            record, provenance=lost, destinations=destinations(record), remains=Remains(blind=True)
        )
    return record


def with_remains(state: State, record: Deployment, site: Site) -> Deployment:
    """The record as destroy would go by it. This changes nothing, so a preview can use it too."""
    if record.remains:
        return record
    if is_torn_down(record) and not site.run.path.exists():
        return _of_release_0_1(state, record)
    blind, sources = bool(lost_progress(state, record)), provenance.of(record)
    older = {label(it.thing) for it in discrepancies.survey(site, record) if it.beyond is not None}
    marks, settlements = {DEPLOYMENT: dict(site.progress.saved.get(DEPLOYMENT, {}))}, {}
    every_feed = provenance.every_feed(record, site) if record.rewired else None
    for thing in (it for it in record.owned if KINDS[it.kind].holds_events):
        known = sources.get(name := label(thing), Provenance())
        known = known if every_feed is None else replace(known, feeds=every_feed)
        is_older = name in older or site.progress.count(thing.step, TAKEN_OVER)
        sources[name] = replace(known, unknown=LOST if blind else OLDER if is_older else "")
        with suppress(OSError, LyftError):  # the look that follows reports a place that is out of reach
            settlements[name] = _begun(site, thing)
    marks |= provenance.receipts(site, (feed for it in sources.values() for feed in it.feeds))
    texts = {step: {key: value.decode() for key, value in saved.items()} for step, saved in marks.items()}
    unseen = [
        it.address for it in record.owned if it.kind == "folder" and not (site.base / it.address).is_dir()
    ]
    remains = Remains(texts, site.progress.counts, settlements, unseen, blind)
    return replace(record, provenance=sources, remains=remains, destinations=destinations(record))


def _begun(site: Site, thing: Owned) -> Settlement:
    """Copies that logrotate has expired are not missed from an output that stays."""
    missed = KINDS[thing.kind].missing(site, thing) if is_kept(thing) and not thing.consumed else 0
    return Settlement(accepted=acceptance.accepted(site, thing) or None, missed=missed)


def _of_release_0_1(state: State, record: Deployment) -> Deployment:
    """Its destroy called gone whatever it did not find. Its journal tells what it removed."""
    latest = dropwhile(lambda it: it.command != "destroy", reversed(state.operations(record.name)))
    destroys = takewhile(lambda it: it.command == "destroy", latest)
    intents = {entry.intent for operation in destroys for entry in operation.entries}
    counts = (record.last_look and record.last_look.counts) or {}

    def was_seen(thing: Owned) -> bool:
        if not KINDS[thing.kind].is_local or f"remove {label(thing)}" in intents:
            return True
        # There was nothing to remove in an edge that was drained, or in a store that never had an event.
        was_empty = thing.kind in EDGE_KINDS or not counts.get(thing.step, {}).get(DELIVERED)
        return was_empty and not (record.folder_was_gone and not os.path.isabs(thing.address))

    outputs = [it for it in record.owned if KINDS[it.kind].holds_events]
    done = {
        label(it): Settlement(cleared=True, closed=True) for it in outputs if was_seen(it) and not is_kept(it)
    }
    unseen = [it.address for it in record.owned if it.kind == "folder" and not was_seen(it)]
    # It knew nothing of old versions in S3 or of variables that a token cannot see, so those get a new look.
    pending = [label(it) for it in outputs if label(it) not in done]
    pending += [label(it) for it in record.owned if not KINDS[it.kind].is_local] + [
        f"folder {it}" for it in record.left
    ]
    return replace(
        record,
        provenance={label(it): Provenance(unknown=UNKEPT) for it in outputs},
        destinations=destinations(record),
        remains=Remains(settlements=done, unseen_folders=unseen, blind=True, pending=pending),
    )


def pinned(record: Deployment, site: Site) -> Deployment:
    """With the identity of each file that is left, since its sign has gone."""
    assert record.remains
    marks = dict(record.remains.marks.get(DEPLOYMENT, {}))
    for thing in [] if site.buried else record.owned:
        with suppress(OSError):
            marks |= {key: it.decode() for key, it in KINDS[thing.kind].pinned(site, thing).items()}
    return replace(record, remains=replace(record.remains, marks=record.remains.marks | {DEPLOYMENT: marks}))


def trimmed(record: Deployment) -> Deployment:
    """Without what is known of the inputs, unless a later destroy may yet have to ask them."""
    assert record.remains
    settlements, sources = record.remains.settlements, {}
    for thing in record.owned:
        known, name = record.provenance.get(label(thing)), label(thing)
        if known and not settlements.get(name, Settlement()).closed:
            is_asked = not (is_kept(thing) or known.expendable)
            sources[name] = known if is_asked else Provenance(expendable=known.expendable, unknown=UNKEPT)
    steps = {DEPLOYMENT, *(feed.step for it in sources.values() for feed in it.feeds)}
    marks = {step: saved for step, saved in record.remains.marks.items() if step in steps}
    return replace(record, provenance=sources, remains=replace(record.remains, marks=marks))


def destinations(record: Deployment | None) -> list[str]:
    """Every URL that this run or an earlier one has sent events to, with no way to take them back."""
    if record is None or record.remains:
        return record.destinations if record else []
    covered = {thing.step for thing in record.manifest.owned if thing.kind == "objects"}
    outputs = (it.output for name, it in record.manifest.steps().items() if name not in covered)
    return sorted(
        {
            *record.destinations,
            *(without_query(it.options["url"]) for it in outputs if it and it.kind == "http-post"),
        }
    )


def with_its_past(state: State, record: Deployment) -> Deployment:
    """A run that was created and never applied has yet to take over from the tombstone under its name."""
    prior = state.deployment(record.name)
    if prior is None or prior.run_id == record.run_id:
        return record
    return replace(record, earlier=earlier_runs(state, prior), destinations=destinations(prior))


def earlier_runs(state: State, prior: Deployment | None, owned: Iterable[Owned] = ()) -> list[Deployment]:
    """What a new record takes over from the one under its name. `owned` is the new record's."""
    if prior is None or alive(prior):
        return prior.earlier if prior else []
    last = prior if prior.remains else scrubbing.tombstone(_of_release_0_1(state, prior))
    borrowed = {label(thing) for thing in owned if thing.shareable}
    return still_of_interest([*prior.earlier, replace(last, earlier=[], last_look=None)], borrowed)


def still_of_interest(runs: Iterable[Deployment], borrowed: Iterable[str] = ()) -> list[Deployment]:
    """Each cut down to what it had left at the last look. A file that is `borrowed` again is listed anew."""
    found, borrowed = [], set(borrowed)
    for run in runs:
        assert run.remains
        pending = None if run.remains.pending is None else set(run.remains.pending)
        things = [it for it in run.owned if not (it.shareable and label(it) in borrowed)]
        things = [it for it in things if pending is None or label(it) in pending]
        if things or pending is None or ELSEWHERE in pending:
            found.append(replace(run, owned=things, destinations=[]))
    return found
