"""An output file, with the files that it has rotated."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lyftctl.codecs.positions import Stamp, stamp
from lyftctl.connectors.files.writing import file_traces, output_file, parts, readback, signs, traces
from lyftctl.connectors.files.writing.output_file import FILE, FileMark
from lyftctl.connectors.files.writing.parts import is_ours, mark_of, own_files, rival
from lyftctl.connectors.files.writing.signs import Standing, sign_of
from lyftctl.executors import local
from lyftctl.model.manifest import Owned
from lyftctl.model.teardown import Trace
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.resource import Contents, Readback, Resource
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


class FileResource(Resource):
    holds_events = is_local = True

    def path(self, site: Site, thing: Owned) -> Path:
        return site.base / thing.address

    def folder(self, site: Site, thing: Owned) -> Path:
        return self.path(site, thing).parent

    def conflict(self, site: Site, thing: Owned, ours: bool) -> str | None:
        path = self.path(site, thing)
        if not os.path.lexists(path):
            return None
        if not path.is_file():
            return f"{thing.address} exists and is not a regular file"
        if not os.access(path, os.R_OK | os.W_OK):
            return f"{thing.address} is not writable"
        if (other := rival(site, thing)) and not other.is_gone():
            return other.refusal(thing.address)
        if not ours and not thing.shareable:
            return (
                f"{thing.address} exists, and this deployment did not create it; "
                "move it, or set `existing: append`"
            )
        if ours and not thing.shareable and not is_ours(site, thing):
            return _not_ours(site, thing)
        return None

    def is_missing(self, site: Site, thing: Owned) -> bool:
        return self.is_unclaimed(site, thing) or not os.path.lexists(self.path(site, thing))

    def is_unclaimed(self, site: Site, thing: Owned) -> bool:
        return mark_of(site, thing) is None and not thing.shareable

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        # Where a file went missing, the job makes the next one, and accounts for the loss.
        if self.is_unclaimed(site, thing):
            mark = signs.claim(site, thing.address, Standing.of(site, thing.address))
            commit.marks[DEPLOYMENT, FILE + thing.address] = mark

    def claim(self, site: Site, thing: Owned, commit: Commit) -> None:
        if not site.bucket and not local.any_alive(site.run):  # a node does not know where the state is
            signs.renew_claim(site, thing.address)

    def observe(self, site: Site, thing: Owned) -> list[str]:
        path = self.path(site, thing)
        if thing.shareable:
            return [thing.address] if os.path.lexists(path) else []
        sign = [sign_of(path).path] if self._is_signed(site, thing) else []
        own = [*own_files(site, thing), *sign]
        return [thing.address if it == path else str(Path(thing.address).with_name(it.name)) for it in own]

    def occupants(self, site: Site, thing: Owned) -> list[str]:
        found = self.observe(site, thing)
        with suppress(FileNotFoundError, NotADirectoryError):
            self.path(site, thing).lstat()
            return list(dict.fromkeys([thing.address, *found]))
        return found

    def is_anothers(self, site: Site, thing: Owned) -> bool:
        return (other := rival(site, thing)) is not None and other.run_id != site.run_id

    def remove(self, site: Site, thing: Owned) -> None:
        for path in own_files(site, thing):
            path.unlink(missing_ok=True)
        self.release(site, thing)

    def release(self, site: Site, thing: Owned) -> None:
        if self._is_signed(site, thing):
            sign = sign_of(self.path(site, thing))
            with sign.locked():
                if self._is_signed(site, thing):  # another state may have claimed the free path just now
                    sign.path.unlink()

    def release_in(self, site: Site, thing: Owned, folder: Path) -> None:
        sign = sign_of(folder / self.path(site, thing).name)
        if (owner := sign.owner()) and owner.run_id == site.run_id:
            sign.path.unlink()

    def contents(self, site: Site, thing: Owned) -> Contents:
        return parts.contents(site, thing)

    def alterations(self, site: Site, thing: Owned) -> list[str]:
        return parts.alterations(site, thing)

    def pinned(self, site: Site, thing: Owned) -> dict[str, bytes]:
        """The file may be a copy that was put back, or that came with a copy of the checkout."""
        path, mark = self.path(site, thing), mark_of(site, thing)
        if mark is None or thing.shareable or not is_ours(site, thing):
            return {}
        return {FILE + thing.address: msgspec.json.encode(replace(mark, identity=identity(path)))}

    def traces(self, site: Site, thing: Owned, vicinity: Vicinity, lacking: bool) -> list[Trace]:
        if thing.shareable:
            return []
        path, own = self.path(site, thing), own_files(site, thing)
        found = file_traces.elsewhere(site, thing, own, vicinity, lacking)
        is_strangers = path not in own and traces.regular([path]) and not rival(site, thing)
        if is_strangers and vicinity.is_where_it_was(thing.address, path.parent):
            found.append(Trace(str(path.resolve()), "replaced", identity(path)))
        return found

    def examine(self, site: Site, thing: Owned) -> Readback | None:
        mark = mark_of(site, thing)
        return readback.examine(site, thing.address, mark) if mark else None

    def beyond(self, site: Site, thing: Owned) -> int | None:
        at_rest = not local.any_alive(site.run)
        found = None if rival(site, thing) else signs.newer(site, thing.address, at_rest)
        return found.events - Standing.of(site, thing.address).events if found else None

    def take_over(self, site: Site, thing: Owned, commit: Commit) -> None:
        signs.take_over(site, thing.address, thing.step, commit)

    def missing(self, site: Site, thing: Owned) -> int:
        mark = mark_of(site, thing)
        return readback.missing(site, thing.address, mark) if mark else 0

    def damage(self, site: Site, thing: Owned) -> str | None:
        path, mark = self.path(site, thing), mark_of(site, thing)
        if mark is None or mark.shared_from is not None or not os.path.lexists(path):
            return None
        if not is_ours(site, thing):
            return other.refusal(thing.address) if (other := rival(site, thing)) else _not_ours(site, thing)
        with suppress(FileNotFoundError):
            status = path.stat()
            length = status.st_size
            is_wrong = length < mark.length or (length > mark.length and not mark.writing)
            if length == mark.length and mark.modified not in (0, status.st_mtime_ns):
                is_wrong = not _is_as_committed(path, stamp(status), mark)
            if signs.signed(site, thing.address):
                is_wrong = is_wrong or signs.has_unexplained(path, mark)
            if is_wrong and output_file.is_live(path, mark):
                return f"{thing.address} was changed by something else"
        return None

    def _is_signed(self, site: Site, thing: Owned) -> bool:
        """Also if a crash left its sign empty."""
        made = not site.run.path.exists() or mark_of(site, thing) is not None  # its marks may be lost
        return sign_of(self.path(site, thing)).path.exists() and not signs.rival(site, thing.address, made)
