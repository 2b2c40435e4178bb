"""Looks at the system for the planner, and changes nothing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from lyftctl.control import executors, ownership
from lyftctl.control.cluster import preflight
from lyftctl.control.cluster.nomad_jobs import secret_names
from lyftctl.control.differences import as_written
from lyftctl.control.ownership import Claims, Fault
from lyftctl.control.resources import KINDS
from lyftctl.engine.components.registry import INPUTS, OUTPUTS, components_of
from lyftctl.engine.storage.checkpoints import Progress
from lyftctl.engine.storage.endpoints import Backlog, Site
from lyftctl.model import secrets
from lyftctl.model.ledger import in_edge, in_outbox
from lyftctl.model.manifest import JobSpec, Manifest, Owned, StepSpec
from lyftctl.model.plan import Access, Consent, Deployment, SecretUse, Unread
from lyftctl.model.results import JobStatus
from lyftctl.model.text import plural, size, some


@dataclass(frozen=True)
class Observation:
    jobs: dict[str, JobStatus]
    """The recorded manifest's."""
    held: list[Owned]
    """What is owned now, under the steps' new names."""
    owned: list[Owned]
    """What would be owned after apply."""
    missing: list[Owned]
    unread: list[Unread]
    consents: list[Consent]
    access: list[Access]
    warnings: list[str]
    faults: list[Fault]


def observe(
    site: Site, record: Deployment | None, manifest: Manifest, moves: Mapping[str, str], claims: Claims
) -> Observation:
    after = replace(site, progress=site.progress.renamed(moves))
    preflight.require_cluster(site, record.manifest if record else None, manifest)
    preflight.require_nodes(site, record.owned if record else ())
    inputs = {name: INPUTS.load(step.input) for name, step in manifest.steps().items() if step.input}
    unseen = unseen_inputs(manifest.jobs)
    backlogs = {name: Backlog() if name in unseen else it.backlog(after, name) for name, it in inputs.items()}
    selections = {name: found for name, it in inputs.items() if (found := it.selection(site.base))}
    held = ownership.carried_over(record, moves)
    owned = ownership.merged(after, held, manifest, claims)
    faults = [(step, problem) for step, backlog in backlogs.items() for problem in backlog.problems]
    faults += ownership.faults(after, held, owned, manifest, claims, selections)
    warnings = [f"step {step}: {text}" for step, backlog in backlogs.items() for text in backlog.warnings]
    warnings += [f"step {step}: its input is on a node, so plan cannot look at it" for step in sorted(unseen)]
    for name, step in manifest.steps().items():
        for checked in (component.preflight(site) for component in components_of(step) if name not in unseen):
            faults += [(name, problem) for problem in checked.problems]
            warnings += [f"step {name}: {text}" for text in checked.warnings]
    jobs: dict[str, JobStatus] = {}
    consents: list[Consent] = []
    if record:
        jobs = job_statuses(site, record.manifest)
        consents, draining = undelivered(after.progress, record, manifest, moves, jobs)
        consents += _reprocessing(site, record.manifest, manifest, moves, backlogs)
        warnings += draining
    wanted = set(map(ownership.key, manifest.owned))
    return Observation(
        jobs=jobs,
        held=held,
        owned=owned,
        missing=[it for it in held if ownership.key(it) in wanted and KINDS[it.kind].is_missing(after, it)],
        unread=[unread for step, backlog in backlogs.items() if (unread := _unread(step, backlog)).bytes],
        consents=consents,
        access=[Access(step, "read", it.pattern) for step, it in selections.items()]
        + [Access(it.step, "write", it.address) for it in manifest.owned],
        warnings=warnings,
        faults=faults,
    )


def secret_uses(manifest: Manifest) -> list[SecretUse]:
    uses = (
        (name, *use)
        for name, step in manifest.steps().items()
        if any(secrets.references(as_written(step)))  # far cheaper than loading its components
        for component in components_of(step)
        for use in component.secret_uses()
    )
    on_nomad = [
        (job.steps[0].name, name, to)
        for job in manifest.jobs
        if job.placement
        for names, to in (
            (secret_names(job, manifest.checkpoints), "a Nomad variable"),
            (secrets.references(job.placement.token), None),
        )
        for name in names
    ]
    return [
        SecretUse(step, name, secrets.resolves(name), to)
        for step, name, to in dict.fromkeys([*uses, *on_nomad])
    ]


def job_statuses(site: Site, manifest: Manifest) -> dict[str, JobStatus]:
    return {job.name: executors.status(site, job) for job in manifest.jobs}


def unseen_inputs(jobs: Iterable[JobSpec]) -> set[str]:
    """The steps that read a node's own files or ports."""
    inputs = ((step.name, step.input) for job in jobs if job.placement for step in job.steps if step.input)
    return {
        name for name, it in inputs if it.kind in ("files", "http-server") and not it.options.get("shared")
    }


def backlog_of(site: Site, step: StepSpec) -> Backlog:
    return INPUTS.load(step.input).backlog(site, step.name) if step.input else Backlog()


def _unread(step: str, backlog: Backlog) -> Unread:
    return Unread(step, sum(backlog.unread.values()), sum(map(bool, backlog.unread.values())))


def unsendable(progress: Progress, manifest: Manifest | None) -> dict[str, int]:
    """By step, the events in committed batches that this manifest has no output to send."""
    steps = manifest.steps() if manifest else {}
    boxed = {step: count for step, counts in progress.counts.items() if (count := in_outbox(counts))}
    outputs = {step: steps[step].output if step in steps else None for step in boxed}
    return {step: boxed[step] for step, it in outputs.items() if not (it and OUTPUTS.load(it).batching())}


def undelivered(
    progress: Progress,
    record: Deployment,
    after: Manifest | None,
    moves: Mapping[str, str],
    jobs: Mapping[str, JobStatus],
) -> tuple[list[Consent], list[str]]:
    """The events that going to `after` would lose, and a note of those that can still drain."""
    running = {
        moves.get(step.name, step.name)
        for job in record.manifest.jobs
        if jobs[job.name].state == "running"
        for step in job.steps
    }
    held = [
        (it.step, in_edge(progress.counts.get(it.step, {})), f"in the edge to step {it.step} ({it.address})")
        for it in ownership.retired_edges(ownership.carried_over(record, moves), after)
    ]
    held += [
        (step, count, f"in step {step}'s unsent batches")
        for step, count in unsendable(progress, after).items()
    ]
    consents, draining = [], []
    for step, count, where in held:
        message = f"{plural(count, 'undelivered event')} {where}"
        if count and step in running:
            draining.append(f"{message} will be delivered first; if that fails, nothing is changed")
        elif count:
            hint = (
                "Deliver them with `lyftctl start`, or keep them with `moved-from` if the step was renamed."
            )
            consents.append(Consent("--discard-undelivered", step, count, f"{message} would be lost", hint))
    return consents, draining


def _reprocessing(
    site: Site, before: Manifest, after: Manifest, moves: Mapping[str, str], backlogs: Mapping[str, Backlog]
) -> Iterator[Consent]:
    old_steps, new_steps = before.steps(), after.steps()
    changed = [
        step
        for name, step in old_steps.items()
        if step.input
        and name not in unseen_inputs(before.jobs)
        and getattr(new_steps.get(moves.get(name, name)), "input", None) != step.input
    ]
    covered = {file for backlog in backlogs.values() for file in backlog.unread}
    for old in changed:
        left = {
            name: count
            for name, count in backlog_of(site, old).unread.items()
            if count and name not in covered
        }
        if left:
            message = (
                f"step {old.name} would skip {size(sum(left.values()))} of unread input in {some(left, 3)}"
            )
            hint = "To read it first, run `lyftctl start` before this change."
            yield Consent("--allow-reprocess", old.name, sum(left.values()), message, hint)
        for name in _successors(old, new_steps, old_steps, moves):
            resumed = replace(site, progress=site.progress.renamed({old.name: name}))
            again = sum(backlogs[name].unread.values()) - sum(
                backlog_of(resumed, new_steps[name]).unread.values()
            )
            if again > 0:
                message = f"step {name} would re-read {size(again)} that step {old.name} has already read"
                hint = f"If the step was renamed, give it `moved-from: {old.name}` to keep its progress."
                yield Consent("--allow-reprocess", name, again, message, hint)


def _successors(
    old: StepSpec,
    new_steps: Mapping[str, StepSpec],
    old_steps: Mapping[str, StepSpec],
    moves: Mapping[str, str],
) -> list[str]:
    """The other steps whose input is new or changed, and so may be what `old` used to read."""
    return [
        name
        for name, step in new_steps.items()
        if step.input
        and name != moves.get(old.name, old.name)
        and getattr(old_steps.get(name), "input", None) != step.input
    ]
