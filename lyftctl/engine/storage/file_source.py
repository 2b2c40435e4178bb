"""Reads the files of a `files` input from their saved positions."""

import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Commit, Progress
from lyftctl.engine.storage.content import Content
from lyftctl.engine.storage.endpoints import JobContext, Source, Taken
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.positions import Position
from lyftctl.engine.storage.records import RecordReader, Rewritten
from lyftctl.engine.storage.survey import Found, survey
from lyftctl.model.ledger import Origin
from lyftctl.model.limits import MIB

POSITION = "position:"
STARTED = "started"
REMEMBER_GONE_SECONDS = 24 * 3600
REMEMBER_GONE_FILES = 1000


@dataclass(frozen=True)
class ReadOptions:
    form: Literal["json", "text"]
    encoding: str | None
    max_line_bytes: int
    start_at_end: bool
    min_age: float
    path_field: str | None

    def is_old_enough(self, file: Found) -> bool:
        return not self.min_age or time.time() - file.stat.st_mtime >= self.min_age

    def skips_existing(self, progress: Progress, step: str) -> bool:
        return self.start_at_end and not progress.mark(step, STARTED, bool)


def positions(progress: Progress, step: str) -> dict[str, Position]:
    return progress.marks(step, POSITION, Position)


class FileSource(Source):
    """Reads what is there now, to the end, one file at a time."""

    def __init__(self, context: JobContext, step: str, selection: Selection, options: ReadOptions) -> None:
        self.context, self.step, self.selection, self.options = context, step, selection, options
        self.known = positions(context.progress, step)
        self.queue: deque[Found] = deque()
        self.reader: RecordReader | None = None
        self.damaged: dict[str, str] = {}
        self._changes = Commit()
        self.scan(skip=options.skips_existing(context.progress, step))

    def scan(self, skip: bool = False) -> None:
        found = survey(self.selection, self.known)
        self.register([file for file in found.files if file.generation is None], skip)
        self.remember_gone(found.gone)
        for file in found.files:
            self.move(str(file.generation), file.position)
        self.queue = deque(it for it in found.files if not it.finished and self.options.is_old_enough(it))

    def register(self, files: list[Found], skip: bool) -> None:
        """Save new files' generations before any event is read, so that keys are stable after a crash."""
        commit = Commit()
        for file in files:
            file.generation = secrets.token_hex(8)
            if skip and (reader := self.open(file)):
                with reader.content:
                    while reader.read(4 * MIB, complete=False):
                        pass
                file.position = reader.position
            commit.marks[self.step, POSITION + file.generation] = self.known[file.generation] = file.position
        if files or skip:
            commit.marks[self.step, STARTED] = True
        self.context.checkpoints.commit(commit)

    def remember_gone(self, gone: dict[str, Position]) -> None:
        """Keep positions for a while, for a copy or an archive that turns up later."""
        now = time.time()
        newest_first = sorted(gone.items(), key=lambda item: -(item[1].gone_since or now))
        for rank, (generation, position) in enumerate(newest_first):
            since = position.gone_since or now
            keep = position.offset and rank < REMEMBER_GONE_FILES and now - since < REMEMBER_GONE_SECONDS
            self.move(generation, replace(position, gone_since=since) if keep else None)

    def move(self, generation: str, position: Position | None) -> None:
        if position == self.known.get(generation):
            return
        self._changes.marks[self.step, POSITION + generation] = position
        if position is None:
            del self.known[generation]
        else:
            self.known[generation] = position

    def open(self, file: Found) -> RecordReader | None:
        options, origin = self.options, Origin(self.step, file.name, str(file.generation))
        template = Chunk(self.step, origin, form=options.form, limit=options.max_line_bytes)
        template.add = {options.path_field: file.name} if options.path_field else {}
        with suppress(FileNotFoundError):
            content = Content(self.selection.base / file.name)
            if content.stat().st_ino == file.stat.st_ino:
                return RecordReader(content, file.position, template, options.encoding)
            content.file.close()
        return None

    def take(self, budget: int) -> Taken | None:
        chunk = self.next_chunk(budget)
        changes, self._changes = self._changes, Commit()
        return Taken(chunk, changes) if chunk or changes else None

    def next_chunk(self, budget: int) -> Chunk | None:
        while self.queue:
            self.reader = self.reader or self.open(self.queue[0])
            try:
                if self.reader is None:
                    raise Rewritten
                if chunk := self.read(self.reader, budget, complete=True):
                    return chunk
                self.queue.popleft()
                self.close()
            except Rewritten:
                self.close()
                self.scan()
        return None

    def read(self, reader: RecordReader, budget: int, complete: bool) -> Chunk | None:
        chunk, origin = reader.read(budget, complete), reader.template.origin
        self.move(origin.generation, reader.position)
        if reader.content.fault:
            self.damaged[origin.generation] = f"{origin.path} is a damaged archive: {reader.content.fault}"
        return chunk

    def exhausted(self) -> bool:
        return not self.queue

    def unread_bytes(self) -> int:
        return sum(max(0, it.stat.st_size - self.known[str(it.generation)].offset) for it in self.queue)

    def faults(self) -> list[str]:
        return list(self.damaged.values())

    def close(self) -> None:
        if self.reader:
            self.reader.content.file.close()
            self.reader = None
