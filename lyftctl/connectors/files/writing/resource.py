"""An output file, with the files that it has rotated."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lyftctl.codecs.content import Stamp
from lyftctl.connectors.files.content import stamp
from lyftctl.connectors.files.writing import (
    file_traces,
    output_file,
    parts,
    readback,
    rotation,
    signs,
    traces,
)
from lyftctl.connectors.files.writing.copies import originals_of
from lyftctl.connectors.files.writing.output_file import FILE, FileMark
from lyftctl.connectors.files.writing.parts import is_ours, mark_of, own_files, rival
from lyftctl.connectors.files.writing.signs import Standing, sign_of
from lyftctl.model.manifest import Owned
from lyftctl.model.teardown import Trace
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.resource import Contents, Inventory, Readback, Resource, Role, options_as
from lyftctl.sdk.site import Site
from lyftctl.sdk.system.disk import identity
from lyftctl.sdk.vicinity import Vicinity


def _not_ours(site: Site, thing: Owned) -> str:
    if mark_of(site, thing) is None:
        return f"nothing shows that this deployment made {thing.address}; move it away, or remove it"
    return f"{thing.address} is no longer the file that this deployment made; move it away"


@lru_cache(maxsize=1000)
def _is_as_committed(path: Path, _: Stamp, mark: FileMark) -> bool:
    """Status polls, so a file that has been touched is read once for each stamp."""
    return traces.holds(path, mark)


@dataclass(frozen=True)
class FileOptions:
    rotates: bool = False


class FileResource(Resource):
    role = Role.OUTPUT
    on_disk = "file"
    options = options_as(FileOptions)

    def sample_files(self) -> Iterable[Path]:
        path, run_id = self.path.resolve(), self.site.run_id
        names = [it.path.name for it in rotation.rotated(path, run_id)[-1:]]
        if self.options.rotates:
            names.append(rotation.rotated_name(path, run_id, 1, FileMark((0, 0))))
        return [path, *map(path.with_name, names)]

    def mistaken_for(self) -> Iterable[Path]:
        """A job waits for what looks like logrotate's copy of its output, and may cut it after a crash."""
        return originals_of(self.path.resolve())

    def conflict(self, ours: bool) -> str | None:
        path = self.path
        if not os.path.lexists(path):
            return None
        if not path.is_file():
            return f"{self.address} exists and is not a regular file"
        if not os.access(path, os.R_OK | os.W_OK):
            return f"{self.address} is not writable"
        if (other := rival(self.site, self.thing)) and not other.is_gone():
            return other.refusal(self.address)
        if not ours and not self.thing.shareable:
            return (
                f"{self.address} exists, and this deployment did not create it; "
                "move it, or set `existing: append`"
            )
        if ours and not self.thing.shareable and not is_ours(self.site, self.thing):
            return _not_ours(self.site, self.thing)
        return None

    def is_missing(self) -> bool:
        return self.is_unclaimed() or not os.path.lexists(self.path)

    def is_unclaimed(self) -> bool:
        return mark_of(self.site, self.thing) is None and not self.thing.shareable

    def create(self, commit: Commit) -> None:
        # Where a file went missing, the job makes the next one, and accounts for the loss.
        if self.is_unclaimed():
            mark = signs.claim(self.site, self.address, Standing.of(self.site, self.address))
            commit.marks[DEPLOYMENT, FILE + self.address] = mark

    def claim(self, commit: Commit) -> None:
        if (
            not self.site.bucket and not self.site.run.has_local_jobs()
        ):  # a node does not know where the state is
            signs.renew_claim(self.site, self.address)

    def observe(self) -> list[str]:
        path = self.path
        if self.thing.shareable:
            return [self.address] if os.path.lexists(path) else []
        sign = [sign_of(path).path] if self._is_signed() else []
        own = [*own_files(self.site, self.thing), *sign]
        return [self.address if it == path else str(Path(self.address).with_name(it.name)) for it in own]

    def occupants(self) -> list[str]:
        found = self.observe()
        with suppress(FileNotFoundError, NotADirectoryError):
            self.path.lstat()
            return list(dict.fromkeys([self.address, *found]))
        return found

    def is_anothers(self) -> bool:
        return (other := rival(self.site, self.thing)) is not None and other.run_id != self.site.run_id

    def remove(self) -> None:
        for path in own_files(self.site, self.thing):
            path.unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        if self._is_signed():
            sign = sign_of(self.path)
            with sign.locked():
                if self._is_signed():  # another state may have claimed the free path just now
                    sign.path.unlink()

    def release_in(self, folder: Path) -> None:
        sign = sign_of(folder / self.path.name)
        if (owner := sign.owner()) and owner.run_id == self.site.run_id:
            sign.path.unlink()

    def contents(self) -> Contents:
        return parts.contents(self.site, self.thing)

    def alterations(self) -> list[str]:
        return parts.alterations(self.site, self.thing)

    def pinned(self) -> dict[str, bytes]:
        """The file may be a copy that was put back, or that came with a copy of the checkout."""
        path, mark = self.path, mark_of(self.site, self.thing)
        if mark is None or self.thing.shareable or not is_ours(self.site, self.thing):
            return {}
        return {FILE + self.address: msgspec.json.encode(replace(mark, identity=identity(path)))}

    def traces(self, vicinity: Vicinity, lacking: bool) -> list[Trace]:
        if self.thing.shareable:
            return []
        path, own = self.path, own_files(self.site, self.thing)
        found = file_traces.elsewhere(self.site, self.thing, own, vicinity, lacking)
        is_strangers = path not in own and traces.regular([path]) and not rival(self.site, self.thing)
        if is_strangers and vicinity.is_where_it_was(self.address, path.parent):
            found.append(Trace(str(path.resolve()), "replaced", identity(path)))
        return found

    def examine(self) -> Readback | None:
        mark = mark_of(self.site, self.thing)
        return readback.examine(self.site, self.address, mark) if mark else None

    def beyond(self) -> int | None:
        at_rest = not self.site.run.has_local_jobs()
        found = None if rival(self.site, self.thing) else signs.newer(self.site, self.address, at_rest)
        return found.events - Standing.of(self.site, self.address).events if found else None

    def take_over(self, commit: Commit) -> None:
        signs.take_over(self.site, self.address, self.thing.step, commit)

    def inventory(self) -> Inventory:
        return readback.inventory(self.site, self.address, mark_of(self.site, self.thing))

    def damage(self) -> str | None:
        path, mark = self.path, mark_of(self.site, self.thing)
        if mark is None or mark.shared_from is not None or not os.path.lexists(path):
            return None
        if not is_ours(self.site, self.thing):
            return (
                other.refusal(self.address)
                if (other := rival(self.site, self.thing))
                else _not_ours(self.site, self.thing)
            )
        with suppress(FileNotFoundError):
            status = path.stat()
            length = status.st_size
            is_wrong = length < mark.length or (length > mark.length and not mark.writing)
            if length == mark.length and mark.modified not in (0, status.st_mtime_ns):
                is_wrong = not _is_as_committed(path, stamp(status), mark)
            if signs.signed(self.site, self.address):
                is_wrong = is_wrong or signs.has_unexplained(path, mark)
            if is_wrong and output_file.is_live(path, mark):
                return f"{self.address} was changed by something else"
        return None

    def _is_signed(self) -> bool:
        """Also if a crash left its sign empty."""
        made = (
            not self.site.run.exists() or mark_of(self.site, self.thing) is not None
        )  # its marks may be lost
        return sign_of(self.path).path.exists() and not signs.rival(self.site, self.address, made)
