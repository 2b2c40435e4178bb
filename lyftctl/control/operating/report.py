"""Gathers what `graph` and `report` draw. Changes nothing in the state."""

from pathlib import Path

from lyftctl.control.checking.audit import audit_of
from lyftctl.control.checking.verify import verification_of
from lyftctl.control.deployments.records import find, is_torn_down, site_of
from lyftctl.control.planning.plan import new_run_id
from lyftctl.control.workflow import Inputs, load
from lyftctl.control.workflow.compiler import compile_workflow
from lyftctl.model.errors import LyftError, describe
from lyftctl.model.manifest import Manifest
from lyftctl.model.plan import Deployment, LastLook
from lyftctl.model.report import Report
from lyftctl.model.results import Check
from lyftctl.model.text import now
from lyftctl.sdk.system.disk import write_atomically
from lyftctl.state.store import StateStore

NOTHING_KEPT = LastLook(None, [("verification", "unchecked", "none was kept when it was destroyed")])


def manifests(path: Path, inputs: Inputs) -> list[Manifest]:
    # A fixed run id, so that a graph kept in a repository changes only with its workflow.
    run_id = "0" * len(new_run_id())
    return [compile_workflow(workflow) for workflow in load(path, inputs, lambda _: run_id)]


def report(state: StateStore, name: str | None) -> Report:
    record = find(state, name, destroyed_too=True)
    if is_torn_down(record):
        look = record.last_look or NOTHING_KEPT
        checks, counts = [Check(*it) for it in look.checks], look.counts
    else:
        checks, counts = _look_now(state, record)
    return Report(
        name=record.name,
        run_id=record.run_id,
        phase=record.phase,
        made=now(),
        manifest=record.manifest,
        counts=counts,
        checks=checks,
        journal=state.operations(record.name),
        audit=audit_of(state, record),
        owned=record.owned,
    )


def _look_now(state: StateStore, record: Deployment) -> tuple[list[Check], dict[str, dict[str, int]] | None]:
    """Checks and counters. An error becomes a failed check, since such a deployment most needs a report."""
    try:
        checks = verification_of(state, record).checks
        return checks, {step: dict(it) for step, it in site_of(state, record).progress.counts.items()}
    except LyftError as error:
        return [Check("verification", "failed", describe(error))], None


def save(page: str, path: Path) -> None:
    # The write is a rename, which would replace a device or a pipe.
    if path.exists() and not path.is_file():
        raise LyftError(f"cannot write the report: {path} is not a regular file")
    try:
        write_atomically(path.resolve(), page.encode())
    except OSError as error:
        raise LyftError(f"cannot write the report to {path}: {error.strerror}") from error
