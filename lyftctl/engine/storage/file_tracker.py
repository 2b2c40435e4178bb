"""Keeps the position of each file of an input, as files come, move and go."""

import os
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace
from xxhash import xxh32_hexdigest

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Commit, Progress
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import identity
from lyftctl.engine.storage.endpoints import JobContext, Taken
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.positions import WINDOW, Position, Stamp, first_line, stamp
from lyftctl.engine.storage.records import RecordReader, Rewritten
from lyftctl.engine.storage.survey import Found, Survey, open_inode, peek, survey
from lyftctl.model.ledger import Origin
from lyftctl.model.limits import MIB

POSITION = "position:"
STARTED = "started"
REMEMBER_GONE_SECONDS = 7 * 24 * 3600
REMEMBER_GONE_FILES = 1000

MayBegin = Callable[[Found, bytes, Survey], bool]
"""Given a file that has not been begun, its first bytes, and the files of every replica."""


@dataclass(frozen=True)
class ReadOptions:
    form: Literal["json", "text"]
    encoding: str | None
    max_line_bytes: int
    start_at_end: bool
    min_age: float
    path_field: str | None
    start_pattern: str | None
    record_timeout: float

    def is_old_enough(self, file: Found) -> bool:
        return not self.min_age or time.time() - file.stat.st_mtime >= self.min_age

    def skips_existing(self, progress: Progress, step: str) -> bool:
        return self.start_at_end and not progress.mark(step, STARTED, bool)


def positions(progress: Progress, step: str) -> dict[str, Position]:
    return progress.marks(step, POSITION, Position)


def _new_generation(file: Found) -> str:
    """Its first part picks the replica. Every replica works out the same one, and an heir keeps it."""
    return f"{xxh32_hexdigest(str(file.stat.st_ino).encode())}-{secrets.token_hex(8)}"


def _registered(known: Mapping[str, Position]) -> set[object]:
    return {(generation, it.inode, it.first) for generation, it in known.items()}


class FileTracker:
    def __init__(self, context: JobContext, step: str, selection: Selection, options: ReadOptions) -> None:
        self._context, self._step, self._selection, self._options = context, step, selection, options
        self._skipping = options.skips_existing(context.progress, step)
        self._changes = Commit()
        self.known = {key: it for key, it in positions(context.progress, step).items() if self._owns(key)}
        """This replica's, by generation, ahead of the checkpoint."""
        self.damaged: dict[str, str] = {}
        """By generation, or by name for a file that could not even be begun."""

    def scan(
        self,
        may_begin: MayBegin,
        checked: Mapping[str, Stamp] = {},
        still_open: Collection[str] = (),
    ) -> Survey:
        """Every file in the answer has a generation. Those that may be read have `position.first` too."""
        everyone, urgent = self._survey(checked, still_open), Commit()
        found = self._share_of(everyone)
        self.damaged = {key: why for key, why in self.damaged.items() if key in self.known}
        self._refuse_unsavable_names(found)
        begun = []
        for file in found.files:
            if file.position.first is None and file.stat.st_size and not file.waits:
                self._begin(file, everyone, may_begin)
                begun.append(file)
            file.generation = file.generation or _new_generation(file)
            before = self.known.get(file.generation)
            if file.already_read:
                self._context.log("info", f"step {self._step}: {file.name} is a copy of lines already read")
            if file.already_read or (self._skipping and file.position.first):
                self._skip_to_end(file)
            if before is None or before.first != file.position.first:
                urgent.marks[self._step, POSITION + file.generation] = file.position
            self.move(file.generation, file.position)
        if self._skipping or urgent:
            # Before any event is read, so that its key is the same after a crash.
            urgent.marks[self._step, STARTED], self._skipping = True, False
            with crash_points("register"):
                self._context.checkpoints.commit(urgent)
        if self._context.job.replicas > 1:
            self._withdraw_vanished(begun)
        self._remember_gone(
            {key: it for key, it in found.gone.items() if it.truncated or key not in still_open}
        )
        return found

    def owns_file(self, file: Found) -> bool:
        return self._owns(file.generation or _new_generation(file))

    def _owns(self, generation: str) -> bool:
        return self._context.job.takes(generation.partition("-")[0])

    def _survey(self, checked: Mapping[str, Stamp], still_open: Collection[str]) -> Survey:
        """It takes the other replicas' positions to tell their files' heirs from new files."""
        others = self._others()
        while True:
            found = survey(self._selection, others | self.known, checked, still_open)
            before, others = others, self._others()
            if _registered(before) == _registered(others):  # else it may have met an heir and not known it
                return found

    def _share_of(self, found: Survey) -> Survey:
        return Survey(
            [file for file in found.files if self.owns_file(file)],
            {key: it for key, it in found.gone.items() if self._owns(key)},
        )

    def _refuse_unsavable_names(self, found: Survey) -> None:
        """No position or event could hold such a name, and the other files must not wait for it."""
        for file in [it for it in found.files if not it.name.isascii()]:
            if (shown := os.fsencode(file.name).decode(errors="backslashreplace")) != file.name:
                found.files.remove(file)
                self.damaged[shown] = f"{shown} is not read, because its name is not UTF-8; rename it"

    def _withdraw_vanished(self, begun: list[Found]) -> None:
        """A file that went before it was registered gets no heir: another replica may have its archive."""
        for file in (it for it in begun if it.position.first and not it.position.offset):
            with peek(self._selection, file.name, file.stat.st_ino) as content:
                if content is None:
                    file.position = replace(file.position, first=None)
                    self.move(str(file.generation), file.position)
                    self._context.checkpoints.commit(
                        Commit({(self._step, f"{POSITION}{file.generation}"): file.position})
                    )

    def _others(self) -> dict[str, Position]:
        if self._context.job.replicas == 1:
            return {}
        saved = self._context.checkpoints.marks([self._step], POSITION, Position)
        known = {key.removeprefix(POSITION): it for (_, key), it in saved.items()}
        return {key: it for key, it in known.items() if not self._owns(key)}

    def _begin(self, file: Found, others: Survey, may_begin: MayBegin) -> None:
        with peek(self._selection, file.name, file.stat.st_ino) as content:
            head = content.read(0, WINDOW) if content else b""
            if content is None or not (self._skipping or may_begin(file, head, others)):
                return
            if content.fault and not head:
                self.damaged[file.name] = f"{file.name} is {content.fault}"
            if head:
                _, born = identity(content.file.fileno()) or (0, 0)
                file.position = replace(file.position, first=first_line(head), born=born)

    def _skip_to_end(self, file: Found) -> None:
        if reader := self.open(file):
            with reader.content, suppress(Rewritten):
                while reader.read(4 * MIB, complete=file.already_read, record_complete=True):
                    pass
            file.position = reader.position

    def _remember_gone(self, gone: dict[str, Position]) -> None:
        """Keep positions for a while, for a copy or an archive that turns up later."""
        now = time.time()
        newest_first = sorted(gone.items(), key=lambda item: -(item[1].gone_since or now))
        for rank, (generation, position) in enumerate(newest_first):
            since = position.gone_since or now
            keep = position.first and rank < REMEMBER_GONE_FILES and now - since < REMEMBER_GONE_SECONDS
            self.move(generation, replace(position, gone_since=since) if keep else None)
            self.damaged.pop(generation, None)

    def move(self, generation: str, position: Position | None) -> None:
        if position == self.known.get(generation):
            return
        self._changes.marks[self._step, POSITION + generation] = position
        if position is None:
            del self.known[generation]
        else:
            self.known[generation] = position

    def open(self, file: Found) -> RecordReader | None:
        options, origin = self._options, Origin(self._step, file.name, str(file.generation))
        template = Chunk(self._step, origin, form=options.form, limit=options.max_line_bytes)
        template.add = {options.path_field: file.name} if options.path_field else {}
        template.start_pattern = options.start_pattern
        content = open_inode(self._selection.base / file.name, file.stat.st_ino)
        return RecordReader(content, file.position, template, options.encoding) if content else None

    def read(
        self, reader: RecordReader, budget: int, complete: bool, record_complete: bool = False
    ) -> Chunk | None:
        origin = reader.template.origin
        reader.position = replace(self.known[origin.generation], modified=reader.content.stat().st_mtime_ns)
        chunk = reader.read(budget, complete, record_complete)
        if chunk:
            reader.position = replace(reader.position, read_at=time.time_ns())
        self.move(origin.generation, reader.position)
        if reader.content.fault:
            self.damaged[origin.generation] = f"{origin.path} is {reader.content.fault}"
        else:
            self.damaged.pop(origin.generation, None)
        return chunk

    def taken(self, chunk: Chunk | None) -> Taken | None:
        changes, self._changes = self._changes, Commit()
        return Taken(chunk, changes) if chunk or changes else None

    def unread_bytes(self, files: Iterable[Found]) -> int:
        saved = ((file, self.known.get(str(file.generation))) for file in files)
        return sum(
            max(0, file.stat.st_size - it.offset)
            for file, it in saved
            if it and it.finished != stamp(file.stat)
        )

    def losses(self) -> list[str]:
        """Newest first. A copy or an archive that turns up takes its original off the list."""
        gone = sorted(
            (it for it in self.known.values() if it.gone_since), key=lambda it: -(it.gone_since or 0)
        )
        return [
            f"{it.path} was {'truncated' if it.truncated else 'removed'} after line {it.lines:,} was read, "
            "and no copy matches `path`: possible loss of what came after"
            for it in gone
            if it.truncated or not it.finished
        ]
