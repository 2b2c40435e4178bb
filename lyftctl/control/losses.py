"""What going from one manifest to another would lose, skip or read again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lyftctl.control import ownership
from lyftctl.control.backlogs import backlog_of, backlogs_of, unseen_inputs
from lyftctl.control.executors import job_statuses
from lyftctl.engine.components.registry import OUTPUTS
from lyftctl.engine.storage.checkpoints import Progress
from lyftctl.engine.storage.endpoints import Backlog, Site
from lyftctl.model.consents import ALLOW_REPROCESS, DISCARD_UNDELIVERED
from lyftctl.model.ledger import in_edge, in_outbox
from lyftctl.model.manifest import Manifest, StepSpec
from lyftctl.model.plan import Consent, Deployment
from lyftctl.model.results import JobStatus
from lyftctl.model.text import plural, size, some


def recount(site: Site, record: Deployment, manifest: Manifest, moves: Mapping[str, str]) -> list[Consent]:
    """What the change needs consent for now, which may be more than when it was planned."""
    after = replace(site, progress=site.progress.renamed(moves))
    lost, _ = undelivered(after.progress, record, manifest, moves, job_statuses(site, record.manifest))
    return [*lost, *reprocessing(site, record, manifest, moves, backlogs_of(after, manifest))]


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
                f"Deliver them with `lyftctl start {record.name}`, "
                "or keep them with `moved-from` if the step was renamed."
            )
            consents.append(Consent(DISCARD_UNDELIVERED, step, count, f"{message} would be lost", hint))
    return consents, draining


def reprocessing(
    site: Site, record: Deployment, after: Manifest, moves: Mapping[str, str], backlogs: Mapping[str, Backlog]
) -> Iterator[Consent]:
    old_steps, new_steps = record.manifest.steps(), after.steps()
    changed = [
        step
        for name, step in old_steps.items()
        if step.input
        and name not in unseen_inputs(record.manifest.jobs)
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
            hint = f"To read it first, run `lyftctl start {record.name}` before this change."
            yield Consent(ALLOW_REPROCESS, old.name, sum(left.values()), message, hint)
        for name in _successors(old, new_steps, old_steps, moves):
            resumed = replace(site, progress=site.progress.renamed({old.name: name}))
            again = sum(backlogs[name].unread.values()) - sum(
                backlog_of(resumed, new_steps[name]).unread.values()
            )
            if again > 0:
                message = f"step {name} would re-read {size(again)} that step {old.name} has already read"
                hint = f"If the step was renamed, give it `moved-from: {old.name}` to keep its progress."
                yield Consent(ALLOW_REPROCESS, name, again, message, hint)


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
