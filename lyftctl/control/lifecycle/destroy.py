"""Removes exactly what a deployment made, working from the state alone."""

import shutil
from collections.abc import Sequence

from msgspec.structs import replace

from lyftctl.control.deployments import site_of
from lyftctl.control.lifecycle import reconciling
from lyftctl.control.lifecycle.audit import audit_of
from lyftctl.control.lifecycle.consent import back_out_if_unapproved
from lyftctl.control.lifecycle.converge import staging_folder
from lyftctl.control.lifecycle.jobs import stop_jobs
from lyftctl.control.lifecycle.journal import Journal
from lyftctl.control.lifecycle.last_look import last_look
from lyftctl.control.lifecycle.teardown_plan import losses
from lyftctl.control.lifecycle.version_teardown import bury, with_unapplied
from lyftctl.control.ownership import Claims, real_path
from lyftctl.control.resources import KINDS, process
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.consents import DISCARD_UNDELIVERED
from lyftctl.model.errors import LyftError, Problem, describe
from lyftctl.model.manifest import EDGE_KINDS, Owned
from lyftctl.model.plan import Deployment, DeploymentPlan
from lyftctl.model.results import Outcome


def destroy(journal: Journal, part: DeploymentPlan, planned: Sequence[str], flags: Sequence[str]) -> Outcome:
    """A discard flag given now covers whatever there is. One saved in a plan covers what the plan showed."""
    state = journal.state
    record = with_unapplied(state)[part.name] if part.action == "destroy" else state.deployment(part.name)
    assert record
    if record.phase in ("running", "paused"):
        edges = [thing.step for thing in record.owned if thing.kind in EDGE_KINDS]
        stopped = stop_jobs(journal, record, record.manifest.jobs, drain=edges)
        if DISCARD_UNDELIVERED not in flags:
            needed, _ = losses(site_of(state, record), record)
            back_out_if_unapproved(journal, record, stopped, needed, part.consents, planned)
        reconciling.accept_missing(journal, record, part.consents, planned, flags)
        record = replace(record, last_look=last_look(state, record))
        record = replace(record, phase="destroying", serial=record.serial + 1)
        state.save(record)
    site = site_of(state, record)
    process.stop(site, process.known_jobs(site.run), strays_too=True)
    if record.phase == "destroying":
        last = [thing for thing in record.owned if thing.kind == "s3-checkpoints"]
        _remove(journal, site, record, [thing for thing in record.owned if thing not in last])
        with journal.effect("remove", "checkpoints", f"in {site.run.path.relative_to(state.folder)}"):
            for folder in (site.run.path, staging_folder(site.run).path):
                if folder.exists():
                    shutil.rmtree(folder)
        _remove(journal, site, record, last)
        folders = (thing for thing in record.owned if thing.kind == "folder")
        left = [thing.address for thing in folders if KINDS[thing.kind].observe(site, thing)]
        tombstone = replace(record, phase="destroyed", left=left, folder_was_gone=not site.base.exists())
        record = bury(journal, tombstone)
    else:  # they may have been emptied since
        _remove(journal, site, record, [thing for thing in record.owned if thing.address in record.left])
    audit = audit_of(state, record)
    if not audit.ok:
        journal.failures.append("the audit after it failed")
    return Outcome(record.name, part.action, audit.ok, audit=audit)


def _remove(journal: Journal, site: Site, record: Deployment, things: list[Owned]) -> None:
    """Does all that it can, then reports what it could not."""
    others = (it for it in journal.state.deployments().values() if it.name != record.name)
    shared, order, problems = Claims.of(journal.state, others).folders, list(KINDS), []
    for thing in sorted(things, key=lambda it: (order.index(it.kind), -len(it.address))):
        try:
            if thing.retain or thing.shareable or real_path(site, thing) in shared:
                KINDS[thing.kind].release(site, thing)
            elif KINDS[thing.kind].is_removable(site, thing):
                with journal.effect("remove", thing.kind, thing.address):
                    KINDS[thing.kind].remove(site, thing)
        except (OSError, LyftError) as error:
            hint = f"The rest is removed. Mend this, and run `lyftctl destroy {record.name}` again."
            problems.append(
                Problem(f"cannot remove the {thing.kind} {thing.address}: {describe(error)}", hint=hint)
            )
    if problems:
        raise LyftError(problems)
