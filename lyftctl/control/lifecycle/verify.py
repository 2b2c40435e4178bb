"""Checks that the ledger balances, and that what outputs really hold agrees with it and with `expect`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from lyftctl.control.deployments import find, require_progress, site_of
from lyftctl.control.executors import job_statuses
from lyftctl.control.lifecycle.evidence import Evidence, check, id_checks, name_differences
from lyftctl.control.lifecycle.input_checks import input_checks
from lyftctl.control.ownership import key
from lyftctl.control.resources import KINDS, process
from lyftctl.control.statedb import State
from lyftctl.engine.components.registry import TRANSPORTS
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.engine.storage.rotation import RotatedHolding
from lyftctl.model.errors import LyftError, describe
from lyftctl.model.ledger import DELIVERED, DISCARDED, ROTATED_AWAY, VANISHED, Ledger, in_edge
from lyftctl.model.manifest import EDGE_KINDS, Expect, Manifest
from lyftctl.model.plan import Deployment
from lyftctl.model.results import DEAD_LETTERS_CHECK, Check, JobStatus, Verification
from lyftctl.model.text import plural, some


def verify(folder: Path, name: str | None) -> Verification:
    state = State(folder)
    return verification_of(state, find(state, name))


def verification_of(state: State, record: Deployment) -> Verification:
    require_progress(state, record)
    manifest, expect = record.manifest, record.manifest.expect
    jobs = job_statuses(site_of(state, record), manifest)
    site = site_of(state, record)  # after the jobs: if none was active, this is their last word
    ledger, outputs = Ledger.of(site.progress.counts), _look_at_outputs(site, record)
    checks = [
        _balance(ledger),
        *_jobs(manifest, jobs),
        *input_checks(site, manifest, jobs),
        *_edges(site, manifest, at_rest=not any(map(process.is_active, jobs.values()))),
        _dead_letters(site, record, ledger),
        *(it for step, evidence in outputs.items() for it in _output(site, step, evidence, expect)),
        *_counts(ledger, outputs, expect),
        *id_checks(site, manifest, outputs),
    ]
    ok = all(it.outcome != "failed" for it in checks)
    return Verification(record.name, ok, ledger, {step: it.total for step, it in outputs.items()}, checks)


def verification_of_finite(state: State, record: Deployment) -> Verification:
    """What can be verified while endless jobs run on: their counts are still moving."""
    manifest, expect = record.manifest, record.manifest.expect
    jobs = [job for job in manifest.jobs if not job.endless]
    if len(jobs) == len(manifest.jobs):
        return verification_of(state, record)
    steps = {step.name for job in jobs for step in job.steps}
    outputs = {step: wanted for step, wanted in expect.outputs.items() if step in steps}
    finite = replace(manifest, jobs=jobs, expect=replace(expect, inputs=None, outputs=outputs, partition=[]))
    owned = [thing for thing in record.owned if thing.step in steps]
    found = verification_of(state, replace(record, manifest=finite, owned=owned))
    endless = some(job.name for job in manifest.jobs if job.endless)
    why = f"{endless}: their outputs, and what `expect` says of them or of all input, are left to verify"
    return replace(found, checks=[*found.checks, Check("endless jobs", "unchecked", why)])


def _look_at_outputs(site: Site, record: Deployment) -> dict[str, Evidence]:
    holdings: dict[str, list[Holding]] = defaultdict(list)
    in_use, gone = set(map(key, record.manifest.owned)), Counter[str]()
    for thing in record.owned:
        try:
            holding = KINDS[thing.kind].examine(site, thing)
        except (OSError, LyftError) as error:
            holding = Holding(0, None, [f"cannot read {thing.address}: {describe(error)}"])
        if holding and holding.missing and key(thing) in in_use:
            holding.faults.append(f"{thing.address} is missing; it held {plural(holding.missing, 'event')}")
        elif holding:  # no job is left to account for a file that is no longer written
            gone[thing.step] += holding.missing
        if holding:
            holdings[thing.step].append(holding)
    steps = [name for name, step in record.manifest.steps().items() if step.output]
    holding_steps = {thing.step for thing in record.manifest.owned if thing.kind not in EDGE_KINDS}
    outputs = {}
    for step in dict.fromkeys([*steps, *holdings]):
        counts = site.progress.counts.get(step, {})
        away = sum(it.away for it in holdings.get(step, []) if isinstance(it, RotatedHolding))
        outputs[step] = Evidence(
            holdings=holdings.get(step, []),
            delivered=counts.get(DELIVERED, 0),
            discarded=counts.get(DISCARDED, 0),
            rotated_away=counts.get(ROTATED_AWAY, 0) + away,
            vanished=counts.get(VANISHED, 0) + gone[step],
            id_field=record.manifest.expect.id,
            gaps=bool(away),
            open_ended=step in steps and step not in holding_steps,
        )
    return outputs


def _balance(ledger: Ledger) -> Check:
    sums = (
        f"{ledger.read:,} read + {ledger.made:,} made = {ledger.delivered:,} delivered"
        f" + {ledger.dropped:,} dropped + {ledger.dead_letters:,} dead-lettered + {ledger.pending:,} pending"
    )
    return check(
        "ledger", [f"{ledger.unexplained:,} unexplained in: {sums}"] * bool(ledger.unexplained), sums
    )


def _jobs(manifest: Manifest, statuses: Mapping[str, JobStatus]) -> Iterator[Check]:
    for job in manifest.jobs:
        status = statuses[job.name]
        if status.state == "failed":
            yield Check(f"job {job.name}", "failed", f"it has failed: {status.cause}")
        elif status.state != "finished" and not job.endless:
            yield Check(f"job {job.name}", "unchecked", f"it is {status.state}, so some input may be unread")


def _edges(site: Site, manifest: Manifest, at_rest: bool) -> Iterator[Check]:
    for name, step in manifest.steps().items():
        if step.transport is None:
            continue
        waiting, title = in_edge(site.progress.counts.get(name, {})), f"edge to {name}"
        if not at_rest:
            yield Check(
                title, "unchecked", f"{plural(waiting, 'event')} pending; counted on disk once jobs rest"
            )
            continue
        stored = TRANSPORTS.load(step.transport).stored(site, name)
        faults = [f"it holds {plural(stored, 'event')}, but the ledger has {waiting:,} pending"] * (
            stored != waiting
        )
        yield check(title, faults, f"{plural(waiting, 'event')} pending")


def _dead_letters(site: Site, record: Deployment, ledger: Ledger) -> Check:
    held, allowed, faults = site.progress.dead_letters, record.manifest.expect.dead_letters, []
    if held != ledger.dead_letters:
        faults.append(f"{held:,} are stored, but the ledger has {ledger.dead_letters:,}")
    if held > allowed:
        faults.append(f"{held:,} unresolved, and {allowed:,} allowed")
    return check(DEAD_LETTERS_CHECK, faults, f"{held:,} unresolved")


def _output(site: Site, step: str, evidence: Evidence, expect: Expect) -> Iterator[Check]:
    title = f"output {step}"
    if evidence.holdings:
        faults = [fault for holding in evidence.holdings for fault in holding.faults]
        if not evidence.exact and not faults and evidence.total - evidence.discarded < evidence.delivered:
            faults.append(
                f"it holds {plural(evidence.held, 'event')}, but {evidence.delivered:,} were delivered"
            )
        if faults or (evidence.readable and not evidence.exact):  # repeats could hide a loss in the count
            faults += name_differences(site, step, evidence)
        how = "as written" if evidence.exact else "at least once"
        yield check(title, faults, f"holds {plural(evidence.held, 'event')}, {how}")
    if evidence.unproven:
        yield Check(
            title,
            "unchecked",
            f"{plural(evidence.unproven, 'event')} delivered; unproven at the destination",
        )
    if evidence.rotated_away:
        yield Check(
            title, "unchecked", f"{plural(evidence.rotated_away, 'event')} in files that were rotated away"
        )
    if evidence.vanished:
        promised = step in expect.outputs or step in expect.partition
        detail = f"{plural(evidence.vanished, 'event')} in files that are gone"
        yield Check(title, "failed" if promised else "unchecked", detail)


def _counts(ledger: Ledger, outputs: Mapping[str, Evidence], expect: Expect) -> Iterator[Check]:
    wanted = [("inputs", ledger.read, expect.inputs)]
    wanted += [(step, outputs[step].total, it.count) for step, it in expect.outputs.items()]
    for name, found, count in wanted:
        if count is not None:
            faults = [f"{plural(found, 'event')}, but {count:,} expected"] * (found != count)
            yield check(f"expect {name}", faults, plural(found, "event"))
