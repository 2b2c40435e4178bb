"""Which files a path or glob stands for."""

import errno
import glob
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class Selection:
    base: Path
    pattern: str
    exclude: Sequence[str] = ()
    private: Path | None = None
    """A folder that a glob never enters: the state, whose logs would feed on themselves."""

    def files(self) -> dict[str, os.stat_result]:
        """By name, in order. A file with several names is listed under the first."""
        if os.path.lexists(self.base / self.pattern):
            names = [self.pattern]
        else:
            names = sorted(glob.glob(self.pattern, root_dir=self.base, recursive=True))
        base, private = str(self.base), f"{self.private}/"
        found: dict[tuple[int, int], tuple[str, os.stat_result]] = {}
        for name in names:
            path = os.path.normpath(os.path.join(base, name))
            if self._excluded(name) or path.startswith(private):
                continue
            if info := _regular_file(path):
                found.setdefault((info.st_dev, info.st_ino), (name, info))
        return dict(found.values())

    @cached_property
    def _parts(self) -> tuple[Sequence[str], Sequence[str]]:
        """The pattern's parts before the first wildcard, and from it on."""
        parts = Path(self.pattern).parts
        wild = (index for index, part in enumerate(parts) if glob.has_magic(part))
        fixed = len(parts) if os.path.lexists(self.base / self.pattern) else next(wild, len(parts))
        return parts[:fixed], parts[fixed:]

    @cached_property
    def root(self) -> Path:
        """The real path that every selected file is, or lies below."""
        return self.base.joinpath(*self._parts[0]).resolve()

    def covers(self, path: Path) -> bool:
        """Whether a file at this path would be selected, whether or not there is one."""
        (fixed, wild), real = self._parts, path.resolve()
        if not real.is_relative_to(self.root):
            return False
        below = real.relative_to(self.root).parts
        return _matches(below, wild) and not self._excluded(os.path.join("", *fixed, *below))

    def _excluded(self, name: str) -> bool:
        return any(fnmatchcase(name, it) or fnmatchcase(os.path.basename(name), it) for it in self.exclude)


def _regular_file(path: str) -> os.stat_result | None:
    try:
        info = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):  # gone, or a link that leads nowhere
            return None
        raise
    return info if stat.S_ISREG(info.st_mode) else None


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not patterns:
        return not names
    if patterns[0] == "**":
        return any(_matches(names[skip:], patterns[1:]) for skip in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])
