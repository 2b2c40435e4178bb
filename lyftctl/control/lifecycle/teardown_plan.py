"""What destroying one deployment would remove, and what it would lose."""

from lyftctl.control import discrepancies, planner
from lyftctl.control.cluster.preflight import require_nodes
from lyftctl.control.deployments import alive, interruption, site_of
from lyftctl.control.executors import job_statuses
from lyftctl.control.lifecycle import version_teardown
from lyftctl.control.losses import undelivered
from lyftctl.control.statedb import State
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.signs import WAY_ON
from lyftctl.model.consents import DISCARD_UNDELIVERED
from lyftctl.model.manifest import EDGE_KINDS
from lyftctl.model.plan import Consent, Deployment, DeploymentPlan
from lyftctl.model.text import plural


def plan_teardown(state: State, record: Deployment, together: list[Deployment]) -> DeploymentPlan:
    name, manifest = record.name, record.manifest
    if not alive(record):
        return DeploymentPlan(
            name, "none", record.run_id, record.run_id, record.serial, record.source, manifest
        )
    site = site_of(state, record)
    require_nodes(site, record.owned)
    consents, draining = losses(site, record) if record.phase != "destroying" else ([], [])
    found = discrepancies.survey(site, record)
    consents += discrepancies.acceptances(found, site)
    older = [it.message for it in discrepancies.takeovers(found)]
    prior = state.deployment(name)  # not `record`, if that was created and never applied
    return DeploymentPlan(
        name=name,
        action="destroy",
        run_id=record.run_id,
        lineage=prior.run_id if prior else None,
        serial=record.serial,
        source=record.source,
        manifest=manifest,
        changes=planner.teardown(manifest, record.owned, str(site.run.path.relative_to(state.folder)))
        + version_teardown.preview(state, record, [it.name for it in together]),
        consents=consents,
        warnings=[*filter(None, [interruption(state, name)]), *draining, *older, *_folder_gone(site)],
        teardown=record.owned,
    )


def _folder_gone(site: Site) -> list[str]:
    advice = "If it was moved, its outputs went with it: apply from there first, so that destroy finds them"
    return [] if site.base.exists() else [f"the workflow's folder {site.base} is gone. {advice}"]


def losses(site: Site, record: Deployment) -> tuple[list[Consent], list[str]]:
    """The undelivered events that destroying it would lose, and a note of those that can still drain."""
    jobs = job_statuses(site, record.manifest)
    consents, draining = undelivered(site.progress, record, None, {}, jobs)
    for found in discrepancies.survey(site, record):
        if found.beyond is not None and found.thing.kind in EDGE_KINDS:
            message = f"{next(found.faults())}, and those that still wait there would be lost"
            consents.append(Consent(DISCARD_UNDELIVERED, found.thing.step, found.beyond, message, WAY_ON))
    if count := site.progress.dead_letters:
        message = f"{plural(count, 'undelivered dead letter')} would be lost"
        hint = f"See them with `lyftctl dead-letters list {record.name}`."
        consents.append(Consent(DISCARD_UNDELIVERED, "", count, message, hint))
    return consents, draining
