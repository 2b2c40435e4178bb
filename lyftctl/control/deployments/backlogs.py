"""The input that a deployment has yet to read."""

from collections.abc import Iterable

from lyftctl.executors.jobs import is_remote
from lyftctl.model.manifest import JobSpec, Manifest, StepSpec
from lyftctl.registry import INPUTS
from lyftctl.sdk.site import Site
from lyftctl.sdk.source import Backlog


def unseen_inputs(jobs: Iterable[JobSpec]) -> set[str]:
    """The steps that read a node's own files or ports."""
    inputs = ((step.name, step.input) for job in jobs if is_remote(job) for step in job.steps if step.input)
    return {
        name for name, it in inputs if it.kind in ("files", "http-server") and not it.options.get("shared")
    }


def backlog_of(site: Site, step: StepSpec) -> Backlog:
    return INPUTS.load(step.input).backlog(site, step.name) if step.input else Backlog()


def backlogs_of(site: Site, manifest: Manifest) -> dict[str, Backlog]:
    """For each step that has an input."""
    unseen = unseen_inputs(manifest.jobs)
    steps = (step for step in manifest.steps().values() if step.input)
    return {step.name: Backlog() if step.name in unseen else backlog_of(site, step) for step in steps}
