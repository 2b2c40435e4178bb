"""Asks the system, not the state, what there is of a deployment."""

import os
from collections.abc import Iterator
from pathlib import Path

from lyftctl.control.deployments import bare_site, find, recorded
from lyftctl.control.lifecycle import version_teardown
from lyftctl.control.lifecycle.converge import staging_folder
from lyftctl.control.ownership import Claims, real_path
from lyftctl.control.resources import KINDS, process
from lyftctl.control.statedb import State
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.errors import LyftError, describe
from lyftctl.model.manifest import Owned
from lyftctl.model.plan import Deployment
from lyftctl.model.results import Audit, Finding
from lyftctl.model.text import some


def audit(folder: Path, name: str | None) -> list[Audit]:
    state = State(folder)
    known = recorded(state) | version_teardown.with_unapplied(state)
    records = list(known.values()) if name is None else [find(state, name, destroyed_too=True, among=known)]
    if not records:
        raise LyftError(f"the state at {state.folder} holds no deployment to audit", "Check --state.")
    return [audit_of(state, record) for record in records]


def audit_of(state: State, record: Deployment) -> Audit:
    site = bare_site(state, record)
    others = (it for it in state.deployments().values() if it.name != record.name)
    look = _Look(site, record, Claims.of(state, others, kept_too=True))
    findings = [*look.processes(), *look.run_folder(state.folder)]
    findings += version_teardown.findings(state, record)
    findings += _unproven(record)
    for thing in record.owned:
        try:
            findings += look.thing(thing) + KINDS[thing.kind].side_effects(site, thing)
        except (OSError, LyftError) as error:
            findings.append(
                Finding(thing.kind, thing.address, "unknown", f"cannot be listed: {describe(error)}")
            )
    ok = not any(finding.state in ("residue", "unknown") for finding in findings)
    return Audit(record.name, look.torn_down, ok, findings, unfinished=record.phase == "destroying")


def _unproven(record: Deployment) -> Iterator[Finding]:
    covered = {thing.step for thing in record.owned if thing.kind == "objects"}
    for name, step in record.manifest.steps().items():
        if step.output and step.output.kind == "http-post" and name not in covered:
            why = "unproven: with no `evidence`, what was sent stays there"
            yield Finding("destination", step.output.options["url"], "kept", why)


class _Look:
    def __init__(self, site: Site, record: Deployment, claims: Claims) -> None:
        self._site, self._record, self._claims = site, record, claims
        self.torn_down = record.phase in ("destroying", "destroyed")
        self._own = {real_path(site, thing) for thing in record.owned}

    def processes(self) -> Iterator[Finding]:
        found = process.marked(self._site)
        jobs = {} if self.torn_down else process.sessions(self._site.run, self._record.manifest.jobs)
        for it in found:
            if it.session in jobs:
                yield Finding("process", f"pid {it.pid}", "in use", f"job {jobs[it.session]}")
            else:
                yield Finding("process", f"pid {it.pid}", "residue", f"{it.name} carries this run's mark")
        if not found:
            yield Finding("process", f"any marked {self._record.run_id}", "gone")

    def run_folder(self, state_folder: Path) -> Iterator[Finding]:
        run = self._site.run
        address = str(run.path.relative_to(state_folder))
        folders = [folder for folder in (run.path, staging_folder(run).path) if os.path.lexists(folder)]
        if not folders:
            yield Finding("checkpoints", address, "gone", "with its dead letters and logs")
        elif not self.torn_down:
            yield Finding("checkpoints", address, "in use", "with its dead letters and logs")
        for folder in folders if self.torn_down else ():
            for path in sorted(path for path in folder.rglob("*") if not path.is_dir()) or [folder]:
                yield Finding("checkpoints", str(path.relative_to(state_folder)), "residue")

    def thing(self, thing: Owned) -> list[Finding]:
        found, path = KINDS[thing.kind].observe(self._site, thing), real_path(self._site, thing)
        if not found and (self.torn_down or KINDS[thing.kind].is_missing(self._site, thing) or path is None):
            return [self._absent(thing) if path else Finding(thing.kind, thing.address, "gone")]
        if not self.torn_down:
            return [Finding(thing.kind, thing.address, "in use")]
        if thing.retain or thing.shareable:
            why = "retained" if thing.retain else "it was there before"
            addresses = found if thing.kind == "file" else [thing.address]  # rotated files lie beside it
            return [Finding(thing.kind, address, "kept", why) for address in addresses]
        if path and thing.address in self._record.left and os.listdir(path):
            return self._folder(thing, path)
        if path and found == [thing.address] and (holder := self._claims.holder(path)):
            return [Finding(thing.kind, thing.address, "kept", f"it belongs to {holder}")]
        if path and thing.kind == "folder":
            return self._folder(thing, path)
        return [Finding(thing.kind, address, "residue") for address in found]

    def _absent(self, thing: Owned) -> Finding:
        """From here, a workflow's folder that was moved looks like one that was deleted."""
        seen_by_destroy = self._record.phase == "destroyed" and not self._record.folder_was_gone
        if seen_by_destroy or self._site.base.exists() or os.path.isabs(thing.address):
            return Finding(thing.kind, thing.address, "gone")
        why = f"{self._site.base} is gone; if that was moved, so was this"
        return Finding(thing.kind, thing.address, "unproven", why)

    def _folder(self, thing: Owned, path: Path) -> list[Finding]:
        names = sorted(os.listdir(path))
        if not names:
            return [Finding("folder", thing.address, "residue", "it is empty")]
        strangers = [it for it in names if path / it not in self._own and not self._claims.holder(path / it)]
        if thing.address in self._record.left or not strangers:
            return [Finding("folder", thing.address, "kept", f"it holds {some(names, 3)}")]
        why = "in a folder that destroy had removed"
        return [Finding("file", os.path.join(thing.address, name), "residue", why) for name in strangers]
