"""What verify says of the input that never reached the ledger's first column."""

from collections.abc import Iterator, Mapping

from lyftctl.control.deployments.backlogs import unseen_inputs
from lyftctl.model.ledger import BATCHED, GAPS
from lyftctl.model.manifest import Manifest
from lyftctl.model.results import Check, JobStatus
from lyftctl.model.text import plural
from lyftctl.registry import INPUTS
from lyftctl.sdk.site import Site


def input_checks(site: Site, manifest: Manifest, statuses: Mapping[str, JobStatus]) -> Iterator[Check]:
    for step in site.progress.counts:  # a gap outlives the step that it was found at
        if gaps := site.progress.count(step, GAPS):
            lost = "input was lost before it was read"
            lost += ", or a batch before it was sent" if site.progress.count(step, BATCHED) else ""
            why = f"{plural(gaps, 'gap')}: {lost}; `dead-letters list` says where"
            yield Check(f"input {step}", "failed", why)
    for job in manifest.jobs:
        yield from (Check(f"job {job.name}", "failed", fault) for fault in statuses[job.name].faults)
    busy = {step.name for it in manifest.jobs if statuses[it.name].is_active for step in it.steps}
    out_of_reach = busy | unseen_inputs(manifest.jobs)
    for name, spec in manifest.steps().items():
        if spec.input:
            yield from INPUTS.load(spec.input).checks(site, name, look=name not in out_of_reach)
