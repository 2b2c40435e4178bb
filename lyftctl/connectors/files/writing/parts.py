"""Which files at a `file` output's place are its own, and whether they are as they were written."""

import os
from pathlib import Path

from lyftctl.connectors.files.writing import file_traces, output_file, rotation, signs, traces
from lyftctl.connectors.files.writing.output_file import FILE, FileMark
from lyftctl.connectors.files.writing.signs import Standing
from lyftctl.model.manifest import Owned
from lyftctl.model.text import size, some
from lyftctl.sdk.progress import DEPLOYMENT
from lyftctl.sdk.resource import Contents
from lyftctl.sdk.run_store import Owner
from lyftctl.sdk.signs import Claimed
from lyftctl.sdk.site import Site
from lyftctl.sdk.system.disk import identity


def mark_of(site: Site, thing: Owned) -> FileMark | None:
    return site.progress.mark(DEPLOYMENT, FILE + thing.address, FileMark)


def rival(site: Site, thing: Owned) -> Owner | None:
    return signs.rival(site, thing.address, made=mark_of(site, thing) is not None)


def is_ours(site: Site, thing: Owned) -> bool:
    """An empty file counts: a crash may have come before its mark, or logrotate may have made it."""
    path, mark = site.base / thing.address, mark_of(site, thing)
    if path.is_symlink() or not path.is_file() or rival(site, thing):
        return False
    if site.buried:  # another run may have written the same lines there since
        return mark is not None and identity(path) == mark.identity
    if any(move.identity == identity(path) for move in rotation.tally_of(site, thing.address).moves):
        return True  # in the middle of a rotation
    # The sign knows a file that was begun since this state was backed up.
    signed = signs.signed(site, thing.address) if mark else None
    marks = filter(None, (mark, signed.mark if signed else None))
    return path.stat().st_size == 0 or any(output_file.locate(path, it) == path for it in marks)


def own_files(site: Site, thing: Owned) -> dict[Path, os.stat_result]:
    """With its rotated files, whatever the options say now, since it may have rotated before."""
    if _copy_of_the_state(site, thing):
        return {}
    path = site.base / thing.address
    live = [path] if is_ours(site, thing) else []
    rotated = [it.path for it in rotation.rotated(path, site.run_id)]
    return traces.regular([*live, *rotated, *rotation.staged(path, site.run_id)])


def _copy_of_the_state(site: Site, thing: Owned) -> Owner | None:
    """If one holds the place. It gives its files the same names."""
    other = rival(site, thing)
    return other if other and other.run_id == site.run_id else None


def contents(site: Site, thing: Owned) -> Contents:
    if other := _copy_of_the_state(site, thing):
        raise Claimed(other.refusal(thing.address))
    path, known = site.base / thing.address, Standing.of(site, thing.address)
    if known.mark and known.mark.shared_from is not None:
        return _of_a_borrowed_file(path, known.mark)
    own = own_files(site, thing)
    filled = {it for it, status in own.items() if status.st_size}
    rotated = sum(
        it.events for it in rotation.rotated(path, site.run_id, known.tally.moves) if it.path in filled
    )
    departed = sum(it.events for it in file_traces.departed(site, thing))
    return Contents(
        events=rotated + (known.mark.events if known.mark and path in filled else 0),
        committed=max(known.events, known.held + known.gone + departed),
        size=sum(it.st_size for it in own.values()),
        absent=known.mark is not None and path not in own,
        links=sum(it.st_nlink - 1 for it in own.values()),
    )


def _of_a_borrowed_file(path: Path, mark: FileMark) -> Contents:
    if path.is_file():
        return Contents(mark.events, mark.events, path.stat().st_size)
    return Contents(0, mark.events, 0, absent=True)


def alterations(site: Site, thing: Owned) -> list[str]:
    path, mark = site.base / thing.address, mark_of(site, thing)
    sizes = {it: status.st_size for it, status in own_files(site, thing).items()}
    rotated = (it for it in rotation.rotated(path, site.run_id) if sizes.get(it.path))
    changed = [it.path.name for it in rotated if output_file.hash_of(it.path)[1] != it.digest]
    found = [f"something else has changed {some(changed, 2)}"] if changed else []
    if mark is None or not sizes.get(path):
        return found
    if not traces.holds(path, mark):
        return ["something else has changed it", *found]
    more = sizes[path] - mark.length
    if more and (not mark.may_hold_more or signs.has_unexplained(path, mark)):
        return [f"something else has added {size(more)} to it", *found]
    return found
