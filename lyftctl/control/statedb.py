"""What the state holds: deployments, the catalog, the last plan and the journal."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from lyftctl.control import journal_tables
from lyftctl.control.anchoring import Anchorage, anchorage
from lyftctl.control.state_file import StateFile
from lyftctl.control.state_locks import StateLocks
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.run_folder import RunFolder
from lyftctl.model.journal import NO_DEPLOYMENT, Operation
from lyftctl.model.plan import Deployment, Plan

if TYPE_CHECKING:
    from sqlite_utils import Database

Entries = dict[tuple[str, str], msgspec.Struct | None]
"""Changes to the catalog, by kind and address. None removes."""


class State(StateLocks):
    """A state folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._file = StateFile(self.folder)

    def exists(self) -> bool:
        return self._file.exists()

    @cached_property
    def _anchorage(self) -> Anchorage:
        for row in self._query("SELECT folder, anchor FROM place"):
            former, way = (Path(os.fsdecode(it)) for it in row)
            return anchorage(self.folder, former, way, lambda: self.deployments().values())
        return Anchorage(self.folder)

    @property
    def anchor(self) -> Path:
        """What the workflows' folders are relative to: this folder, until it is moved without them."""
        return self._anchorage.anchor

    def run_folder(self, name: str, run_id: str) -> RunFolder:
        return RunFolder(self.folder / "runs" / f"{name}-{run_id}")

    def deployments(self) -> dict[str, Deployment]:
        """Tombstones too."""
        rows = self._query("SELECT name, record FROM deployments ORDER BY name")
        return {name: msgspec.json.decode(record, type=Deployment) for name, record in rows}

    def deployment(self, name: str) -> Deployment | None:
        rows = self._query("SELECT record FROM deployments WHERE name = ?", name)
        return msgspec.json.decode(rows[0][0], type=Deployment) if rows else None

    def save(self, record: Deployment, entries: Entries | None = None) -> None:
        with crash_points("record"), self._write() as db:
            db.table("deployments").upsert(
                {"name": record.name, "record": msgspec.json.encode(record)}, pk="name"
            )
            _change(db, entries or {})

    def entries(self, kind: str, address: str | None = None) -> list[bytes]:
        query = "SELECT record FROM catalog WHERE kind = ? AND address = coalesce(?, address)"
        return [record for (record,) in self._query(f"{query} ORDER BY address", kind, address)]

    def change(self, entries: Entries) -> None:
        if entries:
            with self._write() as db:
                _change(db, entries)

    def edit_catalog(self, command: str, entries: Entries, effects: Sequence[str]) -> None:
        """Makes the changes and journals them in one transaction, for a command that runs nothing."""
        if not entries:
            return
        with self._write() as db:
            _change(db, entries)
            operation = journal_tables.begin(db, NO_DEPLOYMENT, command, "", ())
            for effect in effects:
                journal_tables.intend(db, operation, effect, done=True)
            journal_tables.finish(db, operation, "done")

    def last_plan(self) -> Plan | None:
        rows = self._query("SELECT plan FROM last_plan")
        return msgspec.json.decode(rows[0][0], type=Plan) if rows else None

    def keep_plan(self, plan: Plan) -> None:
        with self._write() as db:
            db.table("last_plan").upsert({"id": 1, "plan": msgspec.json.encode(plan)}, pk="id")

    def begin(self, deployment: str, command: str, plan_digest: str, consents: Sequence[str] = ()) -> int:
        """Start an operation. The caller holds the deployment's lock."""
        with self._write() as db:
            return journal_tables.begin(db, deployment, command, plan_digest, consents)

    def finish(self, operation: int, outcome: str, detail: str = "") -> None:
        with self._write() as db:
            journal_tables.finish(db, operation, outcome, detail)

    def intend(self, operation: int, intent: str, done: bool = False) -> int:
        with self._write() as db:
            return journal_tables.intend(db, operation, intent, done)

    def confirm(self, entry: int) -> None:
        with self._write() as db:
            journal_tables.confirm(db, entry)

    def journalled(self) -> list[str]:
        """Names of all deployments in the journal, including any whose first apply failed."""
        return [name for (name,) in self._query("SELECT DISTINCT deployment FROM operations")]

    def operations(self, deployment: str, last: int | None = None) -> list[Operation]:
        """Oldest first."""
        if not self.exists():
            return []
        held = deployment == NO_DEPLOYMENT or self.is_locked(deployment)
        with self._file.read() as db:
            found = journal_tables.operations(db, deployment, last)
        if held or self.is_locked(deployment):
            return found
        return [replace(it, outcome="interrupted") if it.outcome == "running" else it for it in found]

    def _query(self, sql: str, *values: object) -> list[Any]:
        if not self.exists():
            return []
        with self._file.read() as db:
            return db.execute(sql, values).fetchall()

    @contextmanager
    def _write(self) -> Iterator["Database"]:
        place = [os.fsencode(self.folder), os.fsencode(os.path.relpath(self.anchor, self.folder))]
        with self._file.write() as db:
            if self._anchorage.settled:
                db.execute("REPLACE INTO place VALUES (1, ?, ?)", place)
            yield db


def _change(db: "Database", entries: Entries) -> None:
    for key, entry in entries.items():
        if entry is None:
            db.execute("DELETE FROM catalog WHERE kind = ? AND address = ?", key)
        else:
            db.execute("REPLACE INTO catalog VALUES (?, ?, ?)", [*key, msgspec.json.encode(entry)])
