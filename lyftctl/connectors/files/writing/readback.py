"""What is left of all that was written to an output file: the live file, its rotations and their copies."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lyftctl.codecs.compression import UNREADABLE
from lyftctl.connectors.files.writing import copies, output_file, rotation
from lyftctl.connectors.files.writing.copies import old_folder
from lyftctl.connectors.files.writing.output_file import GONE, FileMark, hash_of, read_lines
from lyftctl.sdk.progress import DEPLOYMENT
from lyftctl.sdk.resource import Inventory, Readback
from lyftctl.sdk.site import Site


def inventory(site: Site, name: str, mark: FileMark | None) -> Inventory:
    """Its rotated files, and what else is gone, emptied or cut short. Goes by names and sizes if it can."""
    path, tally = site.base / name, rotation.tally_of(site, name)
    parts = [(it.number, it.events) for it in rotation.present(site, name)] if tally.files else []
    gone = site.progress.count(DEPLOYMENT, GONE + name)
    if mark and not output_file.is_live(path, mark):
        gone += copies.trace(path, old_folder(site, name), mark, quick=True).lost
    surplus = max(0, sum(events for _, events in parts) - tally.events)
    return Inventory(parts, tally.files, tally.events, max(0, gone - surplus))


def examine(site: Site, name: str, mark: FileMark) -> Readback:
    """Compare every byte that is left with what was committed."""
    parts = [*_departed(site, name), _rotated(site, name), _latest(site, name, mark)]

    def lines() -> Iterator[bytes]:
        for part in parts:
            yield from part.lines() if part.lines else ()

    return Readback(
        sum(it.events for it in parts),
        lines if all(it.lines for it in parts) else None,
        [fault for it in parts for fault in it.faults],
        exact=mark.shared_from is None,
        missing=sum(it.missing for it in parts),
        away=sum(it.away for it in parts),
        others=sum(it.others for it in parts),
        reconciled=True,
    )


def _lines_of(path: Path, end: int | None = None) -> Iterator[bytes]:
    with suppress(*UNREADABLE):  # it is damaged, which is a fault already, or has been taken away since
        yield from read_lines(path, end=end)


def _shown(name: str, base: Path, path: Path) -> Path:
    return Path(name).parent / path.relative_to((base / name).parent)


def _in_copy(base: Path, name: str, mark: FileMark, alike: list[Path]) -> Readback | None:
    """The file that something else rotated, if one of these is that file or holds all of it."""
    for copy in alike:
        intact = output_file.holds(copy, mark)
        if intact or output_file.is_the_file(copy, mark):
            faults = [] if intact else [f"{_shown(name, base, copy)} is not what was written"]
            return Readback(mark.events, partial(_lines_of, copy, mark.length) if mark.json else None, faults)
    return None


def _departed(site: Site, name: str) -> Iterator[Readback]:
    """The files that something else rotated.
    Those that can still be checked no longer count as rotated away."""
    marks = copies.departed(site, name)
    if not marks:
        return
    beside = copies.Candidates(site.base / name, old_folder(site, name))
    for mark in marks:
        alike = beside.like(mark)
        if found := _in_copy(site.base, name, mark, alike):
            found.away = -mark.events
            if mark.writing and all(copies.has_more_than(it, mark) for it in alike):
                found.faults.append(
                    f"{_shown(name, site.base, alike[0])} ends with lines that the state never committed, "
                    "and that may have been written again; check them, then move the file elsewhere"
                )
            yield found


def _rotated(site: Site, name: str) -> Readback:
    tally, files = rotation.tally_of(site, name), rotation.present(site, name)
    damaged = [it for it in files if hash_of(it.path)[1] != it.digest]
    found = [it for it in files if it.path.exists()]  # another program may take them as we look

    def lines() -> Iterator[bytes]:
        for file in found:
            yield from _lines_of(file.path)

    return Readback(
        sum(sum(1 for _ in _lines_of(it.path)) if it in damaged else it.events for it in found),
        lines if tally.json else None,
        [f"{_shown(name, site.base, it.path)} is not what was written" for it in damaged if it in found],
        missing=tally.events - sum(it.events for it in found),
    )


def _latest(site: Site, name: str, mark: FileMark) -> Readback:
    """The file that the last commit went to, which may have been rotated with no job there to notice."""
    base, path = site.base, site.base / name
    if output_file.is_live(path, mark):
        with suppress(FileNotFoundError):
            found = output_file.examine(base, name, mark)
            if not found.faults or output_file.is_live(path, mark):  # else it was rotated as we looked
                return found
    fate = copies.trace(path, old_folder(site, name), mark)
    whole = None if fate.lost or mark.shared_from is not None else _in_copy(base, name, mark, fate.copies)
    return whole or Readback(
        0, (lambda: iter(())) if mark.json else None, missing=fate.lost, away=mark.events - fate.lost
    )
