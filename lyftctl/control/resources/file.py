"""An output file, with the files that it has rotated."""

import os
from pathlib import Path

from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage import output_file, rotation
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.disk import identity
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.engine.storage.output_file import FILE, FileMark
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned


def mark_of(site: Site, thing: Owned) -> FileMark | None:
    return site.progress.mark(DEPLOYMENT, FILE + thing.address, FileMark)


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
        if not ours and not thing.shareable:
            return (
                f"{thing.address} exists, and this deployment did not create it; "
                "move it, or set `existing: append`"
            )
        if ours and not thing.shareable and not self._is_ours(site, thing):
            return _not_ours(site, thing)
        return None

    def is_missing(self, site: Site, thing: Owned) -> bool:
        unmade = mark_of(site, thing) is None and not thing.shareable
        return unmade or not os.path.lexists(self.path(site, thing))

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        # Where a file went missing, the job makes the next one, and accounts for the loss.
        if mark_of(site, thing) is None and not thing.shareable:
            commit.marks[DEPLOYMENT, FILE + thing.address] = output_file.create(self.path(site, thing))

    def observe(self, site: Site, thing: Owned) -> list[str]:
        found = [str(Path(thing.address).with_name(it.name)) for it in self._set_aside(site, thing)]
        try:
            self.path(site, thing).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return found
        return [thing.address, *found]

    def remove(self, site: Site, thing: Owned) -> None:
        for path in self._set_aside(site, thing):
            path.unlink(missing_ok=True)
        if self.observe(site, thing):
            if not self._is_ours(site, thing):
                raise LyftError(_not_ours(site, thing))
            self.path(site, thing).unlink()

    def examine(self, site: Site, thing: Owned) -> Holding | None:
        mark = mark_of(site, thing)
        if mark is None:
            return None
        return rotation.examine(site, thing.address, output_file.examine(site.base, thing.address, mark))

    def _set_aside(self, site: Site, thing: Owned) -> list[Path]:
        """Whatever the options say now, since it may have rotated before."""
        path = self.path(site, thing)
        return [it.path for it in rotation.rotated(path, site.run_id)] + rotation.staged(path, site.run_id)

    def _is_ours(self, site: Site, thing: Owned) -> bool:
        """An empty file counts: a crash may have come before its mark, or logrotate may have made it."""
        path, mark = self.path(site, thing), mark_of(site, thing)
        if path.is_symlink() or not path.is_file():
            return False
        if any(move.identity == identity(path) for move in rotation.tally_of(site, thing.address).moves):
            return True  # in the middle of a rotation
        return path.stat().st_size == 0 or (mark is not None and output_file.locate(path, mark) == path)
