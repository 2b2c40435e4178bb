"""Pairs the files that are on disk now with the positions that were saved."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from lyftctl.engine.storage.content import PACKERS, Content
from lyftctl.engine.storage.disk import identity, names_by_inode
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.output_copies import originals_of
from lyftctl.engine.storage.positions import WINDOW, Position, Stamp, fingerprint, stamp
from lyftctl.model.limits import MIB

COPY_SECONDS = 60
"""A copy is made just before its original goes. A file that turns up much later only starts alike."""
FLUSHED_BLOCK = 4096
MOST_RECHECKED_BYTES = 64 * MIB
"""A file that has grown past this since the last run is known by the two ends of what was read."""


@dataclass
class Found:
    name: str
    stat: os.stat_result
    position: Position
    generation: str | None = None
    """None for a file that has not been seen before."""
    already_read: bool = False
    """A copy that was made before the last read of its original, and so ends before the position."""
    waits: bool = False
    """It may inherit from a deleted file that is still being read through its descriptor."""

    @property
    def finished(self) -> bool:
        return self.position.finished == stamp(self.stat)


@dataclass
class Survey:
    files: list[Found] = field(default_factory=list)
    """Files that have been begun come first, so that a rotated file is finished before its successor."""
    gone: dict[str, Position] = field(default_factory=dict)
    """By generation: deleted, truncated or rewritten, with no file to inherit the position."""


def open_inode(path: Path, inode: int) -> Content | None:
    """None if the name has meanwhile gone, or passed to another file."""
    with suppress(FileNotFoundError):
        content = Content(path)
        if content.stat().st_ino == inode:
            return content
        content.file.close()
    return None


@contextmanager
def peek(selection: Selection, name: str, inode: int) -> Iterator[Content | None]:
    content = open_inode(selection.base / name, inode)
    try:
        yield content
    finally:
        if content:
            content.file.close()


def survey(
    selection: Selection,
    known: Mapping[str, Position],
    checked: Mapping[str, Stamp] = {},
    still_open: Collection[str] = (),
) -> Survey:
    """`checked` spares a second look at files that have not changed since their position last fitted."""
    look = _Look(selection, known, checked, still_open)
    look.claim_by_inode()
    look.find_renamed()
    look.inherit()
    return Survey(sorted(look.found, key=lambda file: not file.position.offset), look.gone)


class _Look:
    def __init__(
        self,
        selection: Selection,
        known: Mapping[str, Position],
        checked: Mapping[str, Stamp],
        still_open: Collection[str],
    ) -> None:
        self._selection, self._checked, self._still_open = selection, checked, still_open
        self.found = [Found(name, it, Position(name, it.st_ino)) for name, it in selection.files().items()]
        # One that has not begun fits any bytes, so it chooses last.
        self.gone = dict(sorted(known.items(), key=lambda item: item[1].first is None))

    def _is_same_file(self, generation: str, name: str, stat: os.stat_result) -> bool:
        position = self.gone[generation]
        if stat.st_ino != position.inode:
            return False
        if stamp(stat) in (position.finished, self._checked.get(generation)):
            return True
        with peek(self._selection, name, position.inode) as content:
            fits = position.fits_throughout if self._is_suspect(generation, stat) else position.fits
            if content is None or fits(content):
                return content is not None
            if identity(content.file.fileno()) == (position.inode, position.born):
                self.gone[generation] = replace(position, truncated=True)
        return False

    def _is_suspect(self, generation: str, stat: os.stat_result) -> bool:
        """Whether all that was read deserves another look. Growth is what logs do, and a look costs."""
        position = self.gone[generation]
        if stat.st_mtime_ns == position.modified:  # only renamed, or given other permissions
            return False
        if checked := self._checked.get(generation):
            return stat.st_size == checked[0]
        return position.offset <= MOST_RECHECKED_BYTES or stat.st_size <= position.offset

    def claim_by_inode(self) -> None:
        by_inode = defaultdict(list)
        for generation, position in self.gone.items():
            if position.gone_since is None:
                by_inode[position.inode].append(generation)
        for file in self.found:
            for generation in by_inode[file.stat.st_ino]:
                if generation in self.gone and self._is_same_file(generation, file.name, file.stat):
                    file.generation, file.position = generation, self.gone.pop(generation)
                    if file.position.path != file.name:
                        file.position = replace(file.position, path=file.name)
                    break

    def find_renamed(self) -> None:
        """Go on with files that were rotated to a name outside the selection.

        A file that only the workflow's change of path left out is neither read nor gone.
        """
        listing, base = cache(names_by_inode), self._selection.base
        claimed = {file.stat.st_ino for file in self.found if file.generation}
        for generation, position in list(self.gone.items()):
            if position.gone_since or position.truncated or position.inode in claimed:
                continue
            folder = os.path.dirname(position.path)
            name = os.path.join(folder, listing(base / folder).get(position.inode, ""))
            with suppress(FileNotFoundError, NotADirectoryError):
                if self._is_same_file(generation, name, stat := os.stat(base / name)):
                    del self.gone[generation]
                    claimed.add(position.inode)
                    if self._selection.covers(base / position.path):
                        self.found.append(Found(name, stat, position, generation))
        # A file that was renamed while we looked is not also a new one.
        self.found = [file for file in self.found if file.generation or file.stat.st_ino not in claimed]

    def inherit(self) -> None:
        """A copy or an archive takes over the position of an original that is gone."""
        newcomers = [file for file in self.found if file.position.first is None and file.stat.st_size]
        by_first = defaultdict(list)
        for generation, position in sorted(self.gone.items(), key=lambda item: (-item[1].offset, item[0])):
            if position.first and newcomers:
                by_first[position.first].append(generation)
        sizes, old_names = {size for size, _ in by_first}, {position.path for position in self.gone.values()}
        for file in sorted(newcomers, key=lambda file: file.name not in old_names) if by_first else ():
            with peek(self._selection, file.name, file.stat.st_ino) as content:
                head = content.read(0, WINDOW) if content else b""
                alike = (it for size in sizes for it in by_first.get((size, fingerprint(head[:size])), ()))
                for generation in alike:
                    if content and generation in self.gone and self._take_over(file, content, generation):
                        break

    def _take_over(self, file: Found, content: Content, generation: str) -> bool:
        old = self.gone[generation]
        inode, born = identity(content.file.fileno()) or (0, 0)
        same_file = (inode, born) == (old.inode, old.born)
        recent = old.gone_since is None or time.time() - old.gone_since < COPY_SECONDS
        if (same_file and old.truncated) or not (same_file or recent or content.compressed):
            return False
        followed, goes_further = generation in self._still_open, file.stat.st_size > old.offset
        if (
            followed
            and not old.truncated
            and (content.compressed or (not goes_further and old.fits(content)))
        ):
            file.waits = True  # the original's writer may not have let go yet
            return True
        if not old.fits_throughout(content):
            # An archive is born later than the copy in it, but keeps that copy's time.
            made = min(born or file.stat.st_mtime_ns, file.stat.st_mtime_ns) if content.compressed else born
            if not (recent and 0 < made <= old.read_at and _is_outrun_copy(file.name, content, old)):
                return False
            file.already_read, old = True, Position(file.name, inode, first=old.first)
        if old.truncated and not content.compressed and _ends_within_a_line(content, followed):
            self._mark_as_torn(old.inode)
        del self.gone[generation]
        if file.generation:
            self.gone[file.generation] = file.position
        file.generation = generation
        file.position = replace(
            old, path=file.name, inode=inode, born=born, finished=None, gone_since=None, truncated=False
        )
        return True

    def _mark_as_torn(self, inode: int) -> None:
        """A writer that flushes by blocks goes on, after the truncation, with the rest of that line."""
        for file in self.found:
            if file.stat.st_ino == inode and file.position.first is None:
                file.position = replace(file.position, unterminated=True)


def _ends_within_a_line(content: Content, followed: bool) -> bool:
    """In a finite input a last line needs no newline, so there it takes the size of whole blocks too."""
    size = content.stat().st_size
    end = content.read(max(0, size - 4), 4).rstrip(b"\0")
    return not end.endswith((b"\n", b"\r")) and (followed or size % FLUSHED_BLOCK == 0)


def _is_outrun_copy(name: str, content: Content, old: Position) -> bool:
    """It ends before the position, so no hash can prove it. All else must point to a rotation."""
    head = content.read(0, WINDOW)
    if len(head) == WINDOW and fingerprint(head) != old.head:
        return False
    if old.truncated:
        looks_right = len(head) == WINDOW or _family(name) == _family(old.path)
    else:
        looks_right = content.compressed and Path(old.path) in originals_of(Path(name))
    return looks_right and not (content.read(old.offset - 1, 1) or content.fault)


def _family(name: str) -> str:
    """What is left of a file's name without the numbers, dates and endings that rotation adds."""
    path = Path(name)
    return re.sub(r"[-._\d]", "", path.stem if path.suffix in PACKERS else path.name)
