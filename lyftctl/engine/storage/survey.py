"""Pairs the files that are on disk now with the positions that were saved."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from lyftctl.engine.storage.content import Content
from lyftctl.engine.storage.disk import names_by_inode
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.positions import WINDOW, Position, fingerprint, stamp


@dataclass
class Found:
    name: str
    stat: os.stat_result
    position: Position
    generation: str | None = None
    """None for a file that has not been seen before."""

    @property
    def finished(self) -> bool:
        return self.position.finished == stamp(self.stat)


@dataclass
class Survey:
    files: list[Found] = field(default_factory=list)
    """Known files first, so that a rotated file is finished before its successor."""
    gone: dict[str, Position] = field(default_factory=dict)
    """By generation: deleted, truncated or rewritten, with no file to inherit the position."""


def survey(selection: Selection, known: Mapping[str, Position]) -> Survey:
    found = [Found(name, stat, Position(name, stat.st_ino)) for name, stat in selection.files().items()]
    unclaimed = _claim_by_inode(selection, found, known)
    gone = _find_renamed(selection, found, unclaimed)
    _inherit(selection, [file for file in found if file.generation is None], gone)
    return Survey(sorted(found, key=lambda file: file.generation is None), gone)


def _same_file(selection: Selection, name: str, stat: os.stat_result, position: Position) -> bool:
    if stat.st_ino != position.inode:
        return False
    if position.finished == stamp(stat):
        return True
    with suppress(FileNotFoundError), Content(selection.base / name) as content:
        return position.fits(content)
    return False


def _claim_by_inode(
    selection: Selection, found: list[Found], known: Mapping[str, Position]
) -> dict[str, Position]:
    by_inode = defaultdict(list)
    for generation, position in known.items():
        if position.gone_since is None:
            by_inode[position.inode].append(generation)
    unclaimed = dict(known)
    for file in found:
        for generation in by_inode[file.stat.st_ino]:
            if generation in unclaimed and _same_file(selection, file.name, file.stat, known[generation]):
                file.generation, file.position = generation, unclaimed.pop(generation)
                if file.position.path != file.name:
                    file.position = replace(file.position, path=file.name)
                break
    return unclaimed


def _find_renamed(
    selection: Selection, found: list[Found], unclaimed: Mapping[str, Position]
) -> dict[str, Position]:
    """Go on with files that were rotated to a name outside the selection. Returns those that are gone.

    A file that only the workflow's change of path left out is neither read nor gone.
    """
    listing, gone = cache(names_by_inode), {}
    for generation, position in unclaimed.items():
        folder = os.path.dirname(position.path)
        name = None if position.gone_since else listing(selection.base / folder).get(position.inode)
        with suppress(FileNotFoundError):
            if name is not None:
                name = os.path.join(folder, name)
                stat = os.stat(selection.base / name)
                if _same_file(selection, name, stat, position):
                    if selection.covers(selection.base / position.path):
                        found.append(Found(name, stat, position, generation))
                    continue
        gone[generation] = position
    return gone


def _inherit(selection: Selection, newcomers: list[Found], gone: dict[str, Position]) -> None:
    """A copy or an archive takes over the position of an original that is gone. Its own name goes first."""
    heirs = defaultdict(list)
    for generation, position in sorted(gone.items(), key=lambda item: -item[1].offset):
        if position.offset:
            heirs[min(position.offset, WINDOW), position.head].append(generation)
    sizes = sorted({size for size, _ in heirs}, reverse=True)
    old_names = {position.path for position in gone.values()}
    for file in sorted(newcomers, key=lambda file: file.name not in old_names) if heirs else ():
        with suppress(FileNotFoundError), Content(selection.base / file.name) as content:
            head = content.read(0, WINDOW)
            candidates = (it for size in sizes for it in heirs.get((size, fingerprint(head[:size])), ()))
            if heir := next((it for it in candidates if it in gone and gone[it].fits(content)), None):
                file.generation = heir
                file.position = replace(
                    gone.pop(heir), path=file.name, inode=file.stat.st_ino, finished=None, gone_since=None
                )
