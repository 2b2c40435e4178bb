"""Reads the S3 objects that are there now, to their ends, one at a time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from lyftctl.clients.s3 import Bucket, Conflict, Entry, Missing
from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Commit, Progress
from lyftctl.engine.storage.endpoints import JobContext, Source, Taken
from lyftctl.engine.storage.positions import Position
from lyftctl.engine.storage.records import RecordReader
from lyftctl.engine.storage.s3_content import ObjectContent
from lyftctl.engine.storage.s3_store import is_staged
from lyftctl.model.ledger import Origin

OBJECT = "object:"
"""Followed by an object's URL, the key of its ObjectMark."""
START = Position("", 0)


class ObjectMark(Struct, frozen=True, omit_defaults=True):
    etag: str
    position: Position | None = None
    """None once it is read to its end, which keeps the checkpoint of a large bucket small."""


def object_marks(progress: Progress, step: str) -> dict[str, ObjectMark]:
    return progress.marks(step, OBJECT, ObjectMark)


def position_in(entry: Entry, mark: ObjectMark | None) -> Position | None:
    """None if nothing is left. An object that was replaced is a new one."""
    if not entry.size:
        return None
    return mark.position if mark and mark.etag == entry.etag else START


def unread_bytes(entry: Entry, mark: ObjectMark | None) -> int:
    """An estimate for an archive, whose position is in decompressed bytes."""
    position = position_in(entry, mark)
    return max(1, entry.size - position.offset) if position else 0


@dataclass(frozen=True)
class ObjectSelection:
    bucket: Bucket
    prefixes: Sequence[str]

    def entries(self) -> dict[str, Entry]:
        """By URL, in the order of their keys."""
        folders = {prefix.rpartition("/")[0] for prefix in self.prefixes}
        found = {entry.key: entry for folder in folders for entry in self.bucket.entries(folder)}
        keys = (key for key in sorted(found) if key.startswith(tuple(self.prefixes)) and not is_staged(key))
        return {f"s3://{self.bucket.name}/{key}": found[key] for key in keys}


class ObjectSource(Source):
    def __init__(
        self, context: JobContext, selection: ObjectSelection, template: Chunk, encoding: str | None
    ) -> None:
        self._job, self._selection, self._template, self._encoding = (
            context.job,
            selection,
            template,
            encoding,
        )
        self._marks = object_marks(context.progress, template.step)
        self._reader: RecordReader | None = None
        self._notes: list[str] = []
        self._faults: dict[str, str] = {}
        self._scan()

    def _scan(self) -> None:
        mine = ((url, entry) for url, entry in self._selection.entries().items() if self._job.takes(url))
        self._queue = deque((url, entry) for url, entry in mine if position_in(entry, self._marks.get(url)))

    def take(self, budget: int) -> Taken | None:
        if not self._queue:
            return None
        url, entry = self._queue[0]
        try:
            reader = self._reader = self._reader or self._open(url, entry)
            chunk = reader.read(budget, complete=True)
        except (Conflict, Missing):
            self.close()
            self._scan()
            if (url, entry) in self._queue:  # the server lists what it will not give
                raise
            self._notes.append(f"{url} was replaced or removed before it was read to its end")
            return Taken(None)
        finished = reader.position.finished is not None
        self._marks[url] = ObjectMark(entry.etag, None if finished else reader.position)
        if finished or not chunk:
            if reader.content.fault:
                self._faults[url] = f"{url} is {reader.content.fault}"
            self._queue.popleft()
            self.close()
        return Taken(chunk, Commit({(self._template.step, OBJECT + url): self._marks[url]}))

    def _open(self, url: str, entry: Entry) -> RecordReader:
        """Every read names the e-tag, so all of its bytes are from one version."""
        content = ObjectContent(partial(self._selection.bucket.read, entry), entry.size)
        origin = Origin(self._template.step, url, xxh3_64_hexdigest(f"{url} {entry.etag}".encode()))
        position = position_in(entry, self._marks.get(url)) or START
        return RecordReader(content, position, replace(self._template, origin=origin), self._encoding)

    def exhausted(self) -> bool:
        return not self._queue

    def unread_bytes(self) -> int:
        return sum(unread_bytes(entry, self._marks.get(url)) for url, entry in self._queue)

    def notes(self) -> list[str]:
        return self._notes

    def faults(self) -> list[str]:
        return list(self._faults.values())

    def close(self) -> None:
        self._reader = None
