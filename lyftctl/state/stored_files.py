"""Stores the text of each script, table, schema and workflow once, by its hash.

A stored record, plan or snapshot has the hash where the text would be. Each function runs in its
caller's transaction, so a text is there for exactly as long as something refers to it.
"""

import hashlib
from collections.abc import Iterator
from sqlite3 import Connection, DatabaseError

import msgspec

from lyftctl.model.formats import Document

User = tuple[str, str]
"""What refers to a file: `RECORD` or `PLAN` and a deployment's name, or a catalog entry's key."""
RECORD, PLAN = "deployment", "plan"


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def pack(db: Connection, user: User, document: Document) -> bytes:
    """Stores the document's texts, puts hashes in their place, and encodes it."""
    release(db, user)
    _store(db, user, document)
    return msgspec.json.encode(document)


def pack_plan(db: Connection, plan: Document) -> bytes:
    db.execute("DELETE FROM file_uses WHERE kind = ?", [PLAN])
    for part in plan["deployments"]:
        _store(db, (PLAN, part["name"]), part)
    return msgspec.json.encode(plan)


def unpack(db: Connection, stored: bytes, known: dict[str, str]) -> Document:
    """Decodes a document and puts its texts back. `known` caches texts by hash, and is added to."""
    document = msgspec.json.decode(stored, type=Document)
    for holder, key in _slots(document):
        if (hash := holder[key]) not in known:
            if (row := db.execute("SELECT text FROM files WHERE hash = ?", [hash]).fetchone()) is None:
                raise DatabaseError(f"it lacks the stored file {key}")
            known[hash] = row[0].decode()
        holder[key] = known[hash]
    return document


def release(db: Connection, user: User) -> None:
    db.execute("DELETE FROM file_uses WHERE kind = ? AND address = ?", user)


def remove_unused(db: Connection) -> int:
    """Removes the files that nothing refers to, and returns how many they were."""
    return db.execute("DELETE FROM files WHERE hash NOT IN (SELECT hash FROM file_uses)").rowcount


def users(db: Connection) -> dict[str, set[User]]:
    """What refers to each stored file, by the hash of the file."""
    found: dict[str, set[User]] = {hash: set() for (hash,) in db.execute("SELECT hash FROM files")}
    for kind, address, hash in db.execute(
        "SELECT kind, address, hash FROM file_uses JOIN files USING (hash)"
    ):
        found[hash].add((kind, address))
    return found


def _store(db: Connection, user: User, document: Document) -> None:
    for holder, key in _slots(document):
        text = holder[key]
        holder[key] = hash_of(text)
        db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", [holder[key], text.encode()])
        db.execute("INSERT OR IGNORE INTO file_uses VALUES (?, ?, ?)", [*user, holder[key]])


def _slots(document: Document) -> Iterator[tuple[Document, str]]:
    """Each place in a record, a plan or a snapshot that holds a file's text."""
    folders = [job.get("files", {}) for job in document.get("manifest", {}).get("jobs", ())]
    folders += [document.get("texts", {}), document.get("binaries", {})]
    yield from ((folder, path) for folder in folders for path in folder)
    edits = (it for it in document.get("changes", ()) if it["kind"] == "script")
    for field in (field for edit in edits for field in edit.get("fields", ())):
        yield from ((field, side) for side in ("before", "after") if isinstance(field.get(side), str))
    snapshots = [document["origin"]["snapshot"]] if "origin" in document else []
    for inner in (*snapshots, *document.get("deployments", ()), *document.get("earlier", ())):
        yield from _slots(inner)
