"""What is known of an output file, and how to find that file again."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from lyftctl.engine.storage.disk import Identity, identity, names_by_inode, opened, sync_folder
from lyftctl.engine.storage.endpoints import Holding
from lyftctl.engine.storage.positions import WINDOW, first_line
from lyftctl.engine.storage.running_hash import RunningHash
from lyftctl.model.text import plural

FILE = "file:"
"""Followed by the path, the key of its FileMark. It belongs to no step: another may take the file over."""


class FileMark(Struct, frozen=True, omit_defaults=True):
    identity: Identity
    length: int = 0
    events: int = 0
    chain: int = 0
    digest: int = RunningHash().value
    first_line: tuple[int, int] | None = None
    """Its length and hash. They tell a copy of this file from a stranger at the same path."""
    writing: bool = False
    """A job had it open, so bytes past `length` are that job's uncommitted work."""
    shared_from: int | None = None
    """Set if the file was there before: the size it had. Such a file is never cut back or removed."""
    json: bool = True
    begun: float = 0
    """When its first event was written."""
    modified: int = 0
    """Its time of change at the last commit. A file that was rotated away earlier is older."""

    @property
    def may_hold_more(self) -> bool:
        """Whether bytes past `length` are uncommitted work of the deployment's own."""
        return self.writing and self.shared_from is None


def create(path: Path) -> FileMark:
    """Never overwrites. An empty file counts as made, since a crash may have come before its mark."""
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW) as descriptor:
        if os.fstat(descriptor).st_size:
            raise FileExistsError(17, "holds data that this deployment did not write", str(path))
        made = identity(descriptor)
    sync_folder(path.parent)
    assert made is not None
    return FileMark(made)


def locate(path: Path, mark: FileMark) -> Path | None:
    """Where the file is now: at its path, renamed within its folder, or copied along with the checkout."""
    here = identity(path)
    if here == mark.identity:
        return path
    renamed = names_by_inode(path.parent).get(mark.identity[0])
    if renamed and identity(path.parent / renamed) == mark.identity:
        return path.parent / renamed
    if here is None or not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(WINDOW)
    return path if (first_line(head) if head else None) == mark.first_line else None


def read_lines(path: Path, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            if end is not None and start >= end:
                return
            start += len(line)
            yield line


def examine(base: Path, name: str, mark: FileMark) -> Holding:
    """Compare the file with what was committed to it."""
    path = locate(base / name, mark) or base / name
    if not path.is_file():
        return Holding(0, lambda: iter(()), missing=mark.events)
    end = mark.length if mark.may_hold_more else None

    def lines() -> Iterator[bytes]:
        # A running job may have rotated it since.
        return read_lines(locate(base / name, mark) or path, mark.shared_from or 0, end)

    holding = Holding(mark.events, lines if mark.json else None, exact=mark.shared_from is None)
    if holding.exact and _is_intact(path, mark):
        return holding
    if (locate(base / name, mark) or path) != path:  # it was rotated as we looked
        return examine(base, name, mark)
    held = sum(1 for _ in lines())
    if holding.exact or held < mark.events:
        holding.events = held
        holding.faults.append(
            f"{name} is not what was written: {plural(held, 'line')} for {plural(mark.events, 'event')}"
        )
    return holding


def _is_intact(path: Path, mark: FileMark) -> bool:
    with opened(path) as descriptor:
        if not mark.writing and os.fstat(descriptor).st_size != mark.length:
            return False
        found = RunningHash().read(descriptor, mark.length)
    return (found.length, found.value) == (mark.length, mark.digest)
