"""An output file, with the files that it has rotated."""

import os
from contextlib import suppress
from pathlib import Path

from lyftctl.control.resources import process
from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage import file_signs, output_file, output_holdings, rotation
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.disk import identity
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.engine.storage.file_signs import Standing, sign_of
from lyftctl.engine.storage.output_file import FILE, FileMark
from lyftctl.engine.storage.signs import Owner
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned


def mark_of(site: Site, thing: Owned) -> FileMark | None:
    return site.progress.mark(DEPLOYMENT, FILE + thing.address, FileMark)


def _rival(site: Site, thing: Owned) -> Owner | None:
    return file_signs.rival(site, thing.address, made=mark_of(site, thing) is not None)


def _not_ours(site: Site, thing: Owned) -> str:
    if mark_of(site, thing) is None:
        return f"nothing shows that this deployment made {thing.address}; move it away, or remove it"
    return f"{thing.address} is no longer the file that this deployment made; move it away"


class File(Resource):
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
        if (other := _rival(site, thing)) and not other.is_gone():
            return other.refusal(thing.address)
        if not ours and not thing.shareable:
            return (
                f"{thing.address} exists, and this deployment did not create it; "
                "move it, or set `existing: append`"
            )
        if ours and not thing.shareable and not self._is_ours(site, thing):
            return _not_ours(site, thing)
        return None

    def is_missing(self, site: Site, thing: Owned) -> bool:
        return self.is_unclaimed(site, thing) or not os.path.lexists(self.path(site, thing))

    def is_unclaimed(self, site: Site, thing: Owned) -> bool:
        return mark_of(site, thing) is None and not thing.shareable

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        # Where a file went missing, the job makes the next one, and accounts for the loss.
        if self.is_unclaimed(site, thing):
            mark = file_signs.claim(site, thing.address, Standing.of(site, thing.address))
            commit.marks[DEPLOYMENT, FILE + thing.address] = mark

    def observe(self, site: Site, thing: Owned) -> list[str]:
        path = self.path(site, thing)
        others = self._set_aside(site, thing) + [sign_of(path).path] * self._is_signed(site, thing)
        found = [str(Path(thing.address).with_name(it.name)) for it in others]
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return found
        return [thing.address, *found]

    def remove(self, site: Site, thing: Owned) -> None:
        for path in self._set_aside(site, thing):
            path.unlink(missing_ok=True)
        if thing.address in self.observe(site, thing):
            if not self._is_ours(site, thing):
                raise LyftError(_not_ours(site, thing))
            self.path(site, thing).unlink()
        self.release(site, thing)

    def release(self, site: Site, thing: Owned) -> None:
        if self._is_signed(site, thing):
            sign = sign_of(self.path(site, thing))
            with sign.locked():
                if self._is_signed(site, thing):  # another state may have claimed the free path just now
                    sign.path.unlink()

    def examine(self, site: Site, thing: Owned) -> Holding | None:
        mark = mark_of(site, thing)
        return output_holdings.examine(site, thing.address, mark) if mark else None

    def beyond(self, site: Site, thing: Owned) -> int | None:
        at_rest = not any(process.is_alive(site.run, job) for job in process.known_jobs(site.run))
        found = None if _rival(site, thing) else file_signs.newer(site, thing.address, at_rest)
        return found.events - Standing.of(site, thing.address).events if found else None

    def take_over(self, site: Site, thing: Owned, commit: Commit) -> None:
        file_signs.take_over(site, thing.address, thing.step, commit)

    def missing(self, site: Site, thing: Owned) -> int:
        mark = mark_of(site, thing)
        return output_holdings.missing(site, thing.address, mark) if mark else 0

    def damage(self, site: Site, thing: Owned) -> str | None:
        path, mark = self.path(site, thing), mark_of(site, thing)
        if mark is None or mark.shared_from is not None or not os.path.lexists(path):
            return None
        if not self._is_ours(site, thing):
            return other.refusal(thing.address) if (other := _rival(site, thing)) else _not_ours(site, thing)
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            is_wrong = size < mark.length or (size > mark.length and not mark.writing)
            if file_signs.signed(site, thing.address):
                is_wrong = is_wrong or file_signs.has_unexplained(path, mark)
            if is_wrong and output_file.is_live(path, mark):
                return f"{thing.address} was changed by something else"
        return None

    def _is_signed(self, site: Site, thing: Owned) -> bool:
        """Also if a crash left its sign empty."""
        made = not site.run.path.exists() or mark_of(site, thing) is not None  # audit has only the run id
        return sign_of(self.path(site, thing)).path.exists() and not file_signs.rival(
            site, thing.address, made
        )

    def _set_aside(self, site: Site, thing: Owned) -> list[Path]:
        """Whatever the options say now, since it may have rotated before."""
        path = self.path(site, thing)
        return [it.path for it in rotation.rotated(path, site.run_id)] + rotation.staged(path, site.run_id)

    def _is_ours(self, site: Site, thing: Owned) -> bool:
        """An empty file counts: a crash may have come before its mark, or logrotate may have made it."""
        path, mark = self.path(site, thing), mark_of(site, thing)
        if path.is_symlink() or not path.is_file() or _rival(site, thing):
            return False
        if any(move.identity == identity(path) for move in rotation.tally_of(site, thing.address).moves):
            return True  # in the middle of a rotation
        # The sign knows a file that was begun since this state was backed up.
        signed = file_signs.signed(site, thing.address) if mark else None
        marks = filter(None, (mark, signed.mark if signed else None))
        return path.stat().st_size == 0 or any(output_file.locate(path, it) == path for it in marks)
