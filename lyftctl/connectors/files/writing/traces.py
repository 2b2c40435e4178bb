"""Tells which of the files in the vicinity are an output's: moved, linked or compressed."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from lyftctl.codecs.compression import PACKERS
from lyftctl.connectors.files.writing.copies import Candidates
from lyftctl.connectors.files.writing.output_file import FileMark, hash_of, holds
from lyftctl.connectors.files.writing.signs import Standing, sign_of
from lyftctl.model.teardown import Trace
from lyftctl.sdk.vicinity import Vicinity, identity_of, real

SECOND = 10**9


class NamedPart(NamedTuple):
    """A segment or a rotated file, as its name describes it."""

    name: str
    events: int
    made_by: int
    """A time by which it had been created, in nanoseconds. A file that was born later is a copy."""
    matches: Callable[[Path], bool]
    """Whether a file holds its bytes, packed or not."""


def regular(paths: Iterable[Path]) -> dict[Path, os.stat_result]:
    """Those that are there, and are not links that someone has put in their place."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                found[path] = status
    return found


def links_to(files: Iterable[Path], vicinity: Vicinity) -> Iterator[Trace]:
    for path, status in regular(files).items():
        if status.st_nlink > 1 and (own := identity_of(path)):
            others = (it for it in vicinity.names_of(own) if it != real(path))
            yield from (Trace(str(it), "linked", own) for it in others)


def of_parts(
    part_of: Callable[[str], NamedPart | None],
    folder: Path,
    present: Collection[str],
    former: Collection[Path],
    vicinity: Vicinity,
) -> Iterator[Trace]:
    """Parts that are not `present` in their folder, and any that were left behind in a `former` one.

    Any other file that is named after a part which is present is its owner's copy.
    """
    counted, folder = set(present), real(folder)
    named = ((Path(it.path), part) for it in vicinity.entries if (part := part_of(it.name)) and it.is_file())
    for path, part in sorted(named, key=lambda it: len(it[0].name)):  # a part itself comes before its copies
        is_exact, is_home = path.name == part.name, path.parent == folder or path.parent in former
        if part.name in present and not (is_exact and path.parent in former):
            continue
        events = 0 if part.name in counted else part.events
        if is_exact and path.parent != folder and _is_the_original(path, part, is_home):
            yield Trace(str(path), "moved", identity_of(path), events, removable=part.matches(path))
        elif path != folder / part.name and (is_exact or part.matches(path)):
            was_packed_in_place = is_home and bool(events) and path.suffix in PACKERS
            yield Trace(str(path), "copied", identity_of(path), events, removable=was_packed_in_place)
        else:
            continue
        counted.add(part.name)


def _is_the_original(path: Path, part: NamedPart, is_home: bool) -> bool:
    """A copy was born later, and after its own time of change if it kept that. Some disks record no birth."""
    _, born = identity_of(path) or (0, 0)
    return born <= min(part.made_by, path.stat().st_mtime_ns) if born else is_home


def of_file(path: Path, mark: FileMark, is_lacking: bool, old: str | None, near: Vicinity) -> list[Trace]:
    """The file that was written, if it has another name now, and its copies if its place lacks it."""
    own = real(path.parent) / path.name
    # Without a birth time, an inode may have passed to a stranger.
    renamed = [it for it in near.names_of(mark.identity) if mark.identity[1] or holds(it, mark)]
    found = {
        it: Trace(str(it), "moved", mark.identity, removable=holds_only(it, mark))
        for it in renamed
        if it != own
    }
    if is_lacking and mark.events:
        beside = [real(it) for it in Candidates(path, old).like(mark)]
        for copy in (it for it in [*beside, *_possible_copies(mark, own.parent, near)] if it not in found):
            if copy != own and holds(copy, mark):
                removable = not found and copy in beside and _is_rotation(copy) and holds_only(copy, mark)
                found[copy] = Trace(str(copy), "copied", identity_of(copy), removable=removable)
    others = list(found.values())
    return [replace(others[0], events=mark.events), *others[1:]] if others and is_lacking else others


def _is_rotation(copy: Path) -> bool:
    """As opposed to a backup, by its name."""
    return not {".bak", ".old"}.intersection(copy.suffixes)


def holds_only(path: Path, mark: FileMark) -> bool:
    return hash_of(path, mark.length + 1) == (mark.length, mark.digest)


def _possible_copies(mark: FileMark, folder: Path, vicinity: Vicinity) -> Iterator[Path]:
    """Within the workflow's own folders, any file of its size and any archive. Further off, those with its
    time of change, which compressors and moves to another disk keep, though some keep only the seconds."""
    times, close = (mark.modified, mark.modified // SECOND * SECOND), (f"{folder}/", f"{vicinity.base}/")
    for entry in vicinity.entries if mark.modified else ():
        with suppress(OSError):
            status = entry.stat()
            fits = status.st_size == mark.length or entry.name.endswith(tuple(PACKERS))
            if fits and entry.is_file() and (status.st_mtime_ns in times or entry.path.startswith(close)):
                # An input or another output with the same bytes is older than the last write, or has a sign.
                _, born = identity_of(path := Path(entry.path)) or (0, 0)
                if (not born or born > mark.modified) and not _is_anothers_output(path, mark):
                    yield path


def _is_anothers_output(path: Path, mark: FileMark) -> bool:
    signed = sign_of(path).read(Standing)
    return bool(signed and signed.mark and signed.mark.identity != mark.identity)
