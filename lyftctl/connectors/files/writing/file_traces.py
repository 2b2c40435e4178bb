"""Finds an output file, the files that it rotated and those that logrotate did, under other names."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path

from lyftctl.connectors.files.writing import output_file, rotation, traces
from lyftctl.connectors.files.writing.copies import departed, old_folder
from lyftctl.connectors.files.writing.signs import Standing, sign_of
from lyftctl.connectors.files.writing.traces import NamedPart
from lyftctl.model.teardown import Trace
from lyftctl.sdk.site import Site
from lyftctl.sdk.vicinity import Vicinity, identity_of


def elsewhere(
    site: Site, address: str, own: Mapping[Path, os.stat_result], vicinity: Vicinity, lacking: bool
) -> list[Trace]:
    """The output's files under other names. `own` has those that are at their places."""
    path, old, known = site.base / address, old_folder(site, address), Standing.of(site, address)
    filled = {it for it, status in own.items() if status.st_size}
    former = vicinity.former_folders(address, path.parent)
    found = list(traces.links_to(own, vicinity))
    if mark := known.mark:
        is_lacking = lacking and path not in filled
        if is_lacking or identity_of(path) != mark.identity:
            found += traces.of_file(path, mark, is_lacking, old, vicinity)
    for mark in departed(site, address) if lacking else ():
        found += traces.of_file(path, mark, True, old, vicinity)
    if known.tally.files and (lacking or former):
        part_of = partial(_part, rotation.name_pattern(path, site.run_id))
        found += traces.of_parts(part_of, path.parent, {it.name for it in filled}, former, vicinity)
    found += _left_behind(site, [folder / path.name for folder in former])
    return _once_each(found)


def _part(pattern: re.Pattern[str], name: str) -> NamedPart | None:
    if not (match := pattern.match(name)):
        return None
    try:
        rotated_at = int(datetime.fromisoformat(match["time"]).timestamp())
    except ValueError:  # it only looks like one of ours
        return None
    digest, made_by = int(match["digest"], 16), (rotated_at + 1) * traces.SECOND
    return NamedPart(match[0], int(match["events"]), made_by, lambda it: output_file.hash_of(it)[1] == digest)


def _left_behind(site: Site, paths: list[Path]) -> Iterator[Trace]:
    """The job may have gone on in a copy of its file, and then only the sign knows the first one."""
    for path in traces.regular(paths):
        sign = sign_of(path)
        owner, signed = sign.owner(), sign.read(Standing)
        mark = signed.mark if signed and owner and owner.run_id == site.run_id else None
        if mark and identity_of(path) == mark.identity:
            yield Trace(str(path), "moved", mark.identity, removable=traces.holds_only(path, mark))


def _once_each(found: list[Trace]) -> list[Trace]:
    """A file may be found for several reasons. The one that accounts for events is kept."""
    return list({it.path: it for it in sorted(found, key=lambda it: it.events)}.values())
