"""The SQLite state: what is deployed, and the journal of how it came to be. All of its SQL is here."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from lyftctl.control.anchoring import Anchorage, anchorage
from lyftctl.control.migrations import format_of, upgrade_state
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import identity, is_locked, opened, sync_folder, try_lock
from lyftctl.engine.storage.run_folder import RunFolder
from lyftctl.model.errors import LyftError
from lyftctl.model.formats import FORMAT
from lyftctl.model.journal import JournalEntry, Operation
from lyftctl.model.plan import Deployment, Plan
from lyftctl.model.text import now

if TYPE_CHECKING:
    from sqlite_utils import Database

RESERVE_BYTES = 512 * 1024
MAKE_ROOM = ("dead-letters discard", "dead-letters replay")
"""Commands that use the reserve while jobs are up, and so must take it back before those fill the disk."""
CLAIM_SECONDS = 120
KEPT_OPERATIONS = 200
"""For each deployment."""
RESTORE = "Restore the state folder from a backup. Starting afresh would forget what is deployed."

Entries = dict[tuple[str, str], msgspec.Struct | None]
"""Changes to the catalog, by kind and address. None removes."""


class State:
    """A state folder. Reading it changes nothing: one of an earlier format is upgraded by the first write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._path = self.folder / "state.db"
        self._copy: tuple[object, sqlite3.Connection] | None = None
        """An upgraded copy of a state of an earlier format, after the stamp of the file that it shows."""

    def exists(self) -> bool:
        if self.folder.is_file():
            raise LyftError(f"the state at {self.folder} is a file", "Give --state a folder.")
        if not self._path.exists() and any((self.folder / "runs").glob("*")):
            raise LyftError(f"the state at {self.folder} is damaged: it has runs but no state.db", RESTORE)
        return self._path.exists()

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

    def last_plan(self) -> Plan | None:
        rows = self._query("SELECT plan FROM last_plan")
        return msgspec.json.decode(rows[0][0], type=Plan) if rows else None

    def keep_plan(self, plan: Plan) -> None:
        with self._write() as db:
            db.table("last_plan").upsert({"id": 1, "plan": msgspec.json.encode(plan)}, pk="id")

    def begin(self, deployment: str, command: str, plan_digest: str) -> int:
        """Start an operation. The caller holds the lock, so any that still seems to run was cut off."""
        with self._write() as db:
            db.execute(
                "UPDATE operations SET outcome = 'interrupted' WHERE deployment = ? AND outcome = 'running'",
                [deployment],
            )
            old = "SELECT id FROM operations WHERE deployment = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            db.execute(f"DELETE FROM journal WHERE operation IN ({old})", [deployment, KEPT_OPERATIONS - 1])
            db.execute(f"DELETE FROM operations WHERE id IN ({old})", [deployment, KEPT_OPERATIONS - 1])
            row = {"deployment": deployment, "command": command, "plan_digest": plan_digest, "started": now()}
            return _insert(db, "operations", row)

    def finish(self, operation: int, outcome: str, detail: str = "") -> None:
        with self._write() as db:
            db.table("operations").update(
                operation, {"finished": now(), "outcome": outcome, "detail": detail}
            )

    def intend(self, operation: int, intent: str) -> int:
        with self._write() as db:
            return _insert(db, "journal", {"operation": operation, "time": now(), "intent": intent})

    def confirm(self, entry: int) -> None:
        with self._write() as db:
            db.table("journal").update(entry, {"done": 1})

    def journalled(self) -> list[str]:
        """Also those whose first apply failed before it recorded them."""
        return [name for (name,) in self._query("SELECT DISTINCT deployment FROM operations")]

    def operations(self, deployment: str, last: int = KEPT_OPERATIONS) -> list[Operation]:
        """Oldest first."""
        held = self.is_locked(deployment)
        chosen = "FROM operations WHERE deployment = ? ORDER BY id DESC LIMIT ?"
        entries: dict[int, list[JournalEntry]] = {}
        query = f"SELECT operation, time, intent, done FROM journal WHERE operation IN (SELECT id {chosen})"
        for operation, when, intent, done in self._query(f"{query} ORDER BY id", deployment, last):
            entries.setdefault(operation, []).append(JournalEntry(when, intent, bool(done)))
        columns = "id, command, plan_digest, started, finished, outcome, detail"
        operations = []
        for id, command, digest, started, finished, outcome, detail in reversed(
            self._query(f"SELECT {columns} {chosen}", deployment, last)
        ):
            if outcome == "running" and not held and not self.is_locked(deployment):
                outcome = "interrupted"
            steps = entries.get(id, [])
            operations.append(
                Operation(id, deployment, command, digest, started, finished, outcome, detail, steps)
            )
        return operations

    @contextmanager
    def lock(self, deployment: str, command: str) -> Iterator[None]:
        """The kernel's lock, so it dies with its holder. Other deployments are not held up."""
        path = self._lock_path(deployment)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._tend_reserve(release=command in ("stop", "destroy", *MAKE_ROOM))
        while (descriptor := try_lock(path)) is None or identity(descriptor) != identity(path):
            if descriptor is not None:  # its last holder removed the file just as we opened it
                os.close(descriptor)
            self.refuse_if_locked(deployment)
        try:
            os.ftruncate(descriptor, 0)
            with suppress(OSError):  # destroy must work on a full disk
                holder = f"`{command}` (pid {os.getpid()} on {os.uname().nodename}, since {now()})"
                os.write(descriptor, holder.encode())
            yield
        finally:
            path.unlink(missing_ok=True)
            os.close(descriptor)
            if command in MAKE_ROOM:
                self._tend_reserve(release=False, at_any_cost=True)

    def _tend_reserve(self, release: bool, at_any_cost: bool = False) -> None:
        """Keep some space aside, so that commands that make room can write their journal on a full disk."""
        reserve, disk = self.folder / "reserve", os.statvfs(self.folder)
        wanted, free = min(RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 8), disk.f_bavail * disk.f_frsize
        if release and free < wanted:
            reserve.unlink(missing_ok=True)
        elif at_any_cost or free > 2 * wanted:
            with suppress(OSError), opened(reserve, os.O_WRONLY | os.O_CREAT) as descriptor:
                os.posix_fallocate(descriptor, 0, min(wanted, free))

    def is_locked(self, deployment: str) -> bool:
        return is_locked(self._lock_path(deployment))

    def refuse_if_locked(self, deployment: str) -> None:
        path = self._lock_path(deployment)
        if is_locked(path):
            time.sleep(0.05)  # let a new holder write its name
            with suppress(FileNotFoundError):
                holder = path.read_text() or "another command"
                raise LyftError(
                    f"{deployment} is locked by {holder}", "Wait for it to finish, or interrupt it."
                )

    @contextmanager
    def claiming(self) -> Iterator[None]:
        """Held while a deployment checks and records its paths or versions, so that two cannot clash."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        path, deadline = self.folder / "locks" / ".claims", time.monotonic() + CLAIM_SECONDS
        while (descriptor := try_lock(path)) is None:
            if time.monotonic() > deadline:
                hint = "Let the other command on this state finish, or end it, and try again."
                raise LyftError(f"another command has held {path} for {CLAIM_SECONDS} s", hint)
            time.sleep(0.01)
        try:
            yield
        finally:
            os.close(descriptor)

    def _lock_path(self, deployment: str) -> Path:
        return self.folder / "locks" / deployment

    def _query(self, sql: str, *values: object) -> list[Any]:
        if not self.exists():
            return []
        with self._connect() as connection:
            current = connection if format_of(connection) == FORMAT else self._upgraded_copy(connection)
            return current.execute(sql, values).fetchall()

    def _upgraded_copy(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        """In memory, so that the state may be read-only, and the release that wrote it can still use it."""
        file = self._path.stat()
        stamp = (file.st_ino, file.st_size, file.st_mtime_ns)
        if self._copy is None or self._copy[0] != stamp:
            copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            connection.backup(copy)
            upgrade_state(copy)
            self._copy = stamp, copy
        return self._copy[1]

    @contextmanager
    def _write(self) -> Iterator["Database"]:
        if not self.exists():
            self._create()
        place = [os.fsencode(self.folder), os.fsencode(os.path.relpath(self.anchor, self.folder))]
        with self._connect() as connection, _transaction(connection) as db:
            # Every effect is journalled first, so an earlier release is shut out before a newer job runs.
            if format_of(connection) < FORMAT:
                with crash_points("upgrade"):
                    upgrade_state(connection)
            if self._anchorage.settled:
                db.execute("REPLACE INTO place VALUES (1, ?, ?)", place)
            yield db

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, isolation_level=None, timeout=60)) as connection:
                # The default, FULL, can lose the last commit to a power cut, after its effect has happened.
                connection.execute("PRAGMA synchronous = EXTRA")
                version = format_of(connection)
                if version > FORMAT:
                    raise LyftError(
                        f"the state at {self.folder} was written by a newer lyftctl", "Upgrade it."
                    )
                if version == 0:
                    raise LyftError(f"the state at {self.folder} is damaged: state.db is blank", RESTORE)
                yield connection
        except sqlite3.OperationalError as error:
            raise LyftError(f"cannot use the state at {self.folder}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise LyftError(f"the state at {self.folder} is damaged: {error}", RESTORE) from error

    def _create(self) -> None:
        """Whole or not at all, so that a blank file always means damage."""
        staged = self.folder / f".state.db.{os.getpid()}"
        staged.unlink(missing_ok=True)
        with closing(sqlite3.connect(staged, isolation_level=None)) as connection, _transaction(connection):
            upgrade_state(connection)
        with suppress(FileExistsError):
            os.link(staged, self._path)
        staged.unlink()
        sync_folder(self.folder)


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator["Database"]:
    from sqlite_utils import Database  # slow to import, and only writers need it

    db = Database(connection, execute_plugins=False)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        with db.atomic():
            yield db


def _change(db: "Database", entries: Entries) -> None:
    for key, entry in entries.items():
        if entry is None:
            db.execute("DELETE FROM catalog WHERE kind = ? AND address = ?", key)
        else:
            db.execute("REPLACE INTO catalog VALUES (?, ?, ?)", [*key, msgspec.json.encode(entry)])


def _insert(db: "Database", table: str, row: dict[str, Any]) -> int:
    return int(db.table(table).insert(row).last_rowid or 0)
