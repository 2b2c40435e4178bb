"""The copies that logrotate leaves of an output file, compressed or not."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from lyftctl.engine.storage.content import PACKERS, UNREADABLE
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.disk import opened, sync_folder
from lyftctl.engine.storage.output_file import FileMark
from lyftctl.engine.storage.positions import WINDOW, first_line
from lyftctl.engine.storage.running_hash import BLOCK, RunningHash

COPY_ENDING = re.compile(rf"([-._][-._\d]*\d)?({'|'.join(map(re.escape, PACKERS))})?")
"""Only a number or a date may follow the name, since another output may hold the very same lines."""
QUIET_SECONDS = 5
"""A copy or a compression that has written nothing for this long is taken for ended."""


def _open(path: Path, mode: str = "rb", like: Path | None = None) -> IO[bytes]:
    file: IO[bytes] = PACKERS.get((like or path).suffix, open)(path, mode)
    return file


def originals_of(path: Path) -> list[Path]:
    """The files that this one would be taken for a copy of."""
    cuts = (it.start() for it in re.finditer(r"(?<=[^.])[-._]", path.name))
    return [path.with_name(path.name[:cut]) for cut in cuts if COPY_ENDING.fullmatch(path.name, cut)]


def _named_after(path: Path) -> list[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        names = (name for name in os.listdir(path.parent) if name.startswith(path.name))
        others = (path.with_name(name) for name in names if COPY_ENDING.fullmatch(name, len(path.name)))
        return [it for it in others if it != path and it.is_file() and not it.is_symlink()]
    return []


def find(path: Path, mark: FileMark) -> list[Path]:
    """The files beside it that are named after it and begin as it did."""
    found = []
    for other in _named_after(path):
        with suppress(*UNREADABLE):
            if _first_line(other) == mark.first_line:
                found.append(other)
    return found


class CopyWatch:
    """Sees copytruncate at work, which would lose whatever is written between its copy and its cut."""

    def __init__(self, path: Path) -> None:
        self._path, self._listed = path, 0.0
        self._others: list[Path] = []

    def copy_under_way(self, mark: FileMark) -> Path | None:
        # A folder's time is coarse, so it vouches only for a listing made well after it.
        if self._path.parent.stat().st_mtime + 1 > self._listed:
            self._listed = time.time()
            self._others = [it for it in _named_after(self._path) if it.suffix not in PACKERS]
        for other in self._others if mark.events else ():
            with suppress(OSError):
                if _is_fresh(other) and (not other.stat().st_size or _first_line(other) == mark.first_line):
                    return other
        return None


def _first_line(path: Path) -> tuple[int, int]:
    with _open(path) as file:
        return first_line(file.read(WINDOW))


def _is_fresh(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return abs(time.time() - path.stat().st_ctime) < QUIET_SECONDS
    return False


def is_being_compressed(path: Path) -> bool:
    return any(_is_fresh(path.with_name(path.name + suffix)) for suffix in PACKERS)


def cut_back(copies: list[Path], mark: FileMark) -> None:
    """Take uncommitted work out of the copy. In any doubt leave it: a repeat is better than a loss."""
    recent = [copy for copy in copies if copy.stat().st_mtime_ns >= mark.modified]
    if len(recent) != 1 or not mark.modified or not _has_more_than(recent[0], mark):
        return
    with crash_points("copy-cut"):
        if recent[0].suffix in PACKERS:
            _repack(recent[0], mark.length)
        else:
            with opened(recent[0], os.O_WRONLY) as descriptor:
                os.ftruncate(descriptor, mark.length)
                os.fsync(descriptor)


def _has_more_than(copy: Path, mark: FileMark) -> bool:
    found = RunningHash()
    with suppress(*UNREADABLE), _open(copy) as file:
        while data := file.read(min(BLOCK, mark.length - found.length)):
            found.update(data)
        return (found.length, found.value) == (mark.length, mark.digest) and bool(file.read(1))
    return False


def _repack(copy: Path, length: int) -> None:
    staged, owner = copy.with_name(f".{copy.name}.new"), copy.stat()
    try:
        staged.touch(0o600)
        with _open(copy) as source, _open(staged, "wb", like=copy) as target:
            for start in range(0, length, BLOCK):
                target.write(source.read(min(BLOCK, length - start)))
        shutil.copystat(copy, staged)
        with suppress(PermissionError):
            os.chown(staged, owner.st_uid, owner.st_gid)
        with opened(staged) as descriptor:
            os.fsync(descriptor)
        staged.replace(copy)
    finally:
        staged.unlink(missing_ok=True)
    sync_folder(copy.parent)
