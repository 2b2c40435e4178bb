"""A folder that had to be made for something else."""

import errno
import os
from pathlib import Path

from lyftctl.model.manifest import Owned
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.resource import Resource
from lyftctl.sdk.site import Site
from lyftctl.sdk.system.disk import sync_folder


def why_unwritable(folder: Path, base: Path) -> str | None:
    """Whether files can be made in the folder, once it has itself been made."""
    nearest = next(it for it in (folder, *folder.parents) if os.path.lexists(it))
    name = nearest.relative_to(base) if nearest.is_relative_to(base) and nearest != base else nearest
    if not nearest.is_dir():
        return f"{name} is not a folder"
    disk = os.statvfs(nearest)
    if not os.access(nearest, os.W_OK | os.X_OK) or disk.f_flag & os.ST_RDONLY:
        return f"the folder {name} is not writable"
    if nearest.resolve().parts[1:2] in (("proc",), ("sys",)):  # root passes the check above
        return f"the folder {name} is not writable: it belongs to the kernel"
    return None


def remove_if_empty(folder: Path) -> None:
    """Whatever else is in it is not ours."""
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EBUSY):
            raise


class Folder(Resource):
    is_local = True

    def path(self, site: Site, thing: Owned) -> Path:
        return site.base / thing.address

    def is_missing(self, site: Site, thing: Owned) -> bool:
        return not self.path(site, thing).is_dir()

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        path = self.path(site, thing)
        path.mkdir(parents=True, exist_ok=True)
        sync_folder(path.parent)

    def observe(self, site: Site, thing: Owned) -> list[str]:
        try:
            os.listdir(self.path(site, thing))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [thing.address]

    def remove(self, site: Site, thing: Owned) -> None:
        remove_if_empty(self.path(site, thing))
