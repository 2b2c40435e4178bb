"""Which files a path or glob stands for."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from lyftctl.connectors.files.rotation_names import stem


@dataclass(frozen=True)
class Selection:
    base: Path
    pattern: str
    exclude: Sequence[str] = ()
    private: Path | None = None
    """A folder that a glob never enters: the state, whose logs would feed on themselves."""
    outputs: Sequence[str] = ()
    """The deployment's own files, which are no rotations of its input whatever they are called."""

    def names(self) -> list[str]:
        """The paths that match now, in order. They may include folders, and links that lead nowhere."""
        if self.is_glob:
            names = sorted(glob.glob(self.pattern, root_dir=self.base, recursive=True))
        else:
            names = [self.pattern]
        return [name for name in names if not self.leaves_out(name)]

    def paths(self, private: Path) -> list[Path]:
        return [self.base / name for name in replace(self, private=private).names()]

    def folders(self) -> list[str]:
        """The folders in which a change could alter what is selected."""
        fixed, wild = self._parts
        if not wild:
            return [os.path.dirname(self.pattern)]
        depths = range(1, len(wild) + (wild[-1] == "**"))
        patterns = (os.path.join(*fixed, *wild[:depth], "") for depth in depths)
        found = (it for pattern in patterns for it in glob.glob(pattern, root_dir=self.base, recursive=True))
        below = (
            name for name in map(os.path.dirname, found) if not self._is_private(os.path.join(name, "_"))
        )
        return list(dict.fromkeys([os.path.join("", *fixed), *below]))

    @property
    def is_glob(self) -> bool:
        return bool(self._parts[1])

    def leaves_out(self, name: str) -> bool:
        return (bool(self.exclude) and self._excluded(name)) or self._is_private(name)

    def matches(self, name: str) -> bool:
        """Whether this name would be selected, to judge by its spelling alone."""
        (fixed, wild), parts = self._parts, Path(name).parts
        below = parts[len(fixed) :]
        hidden = bool(below and wild) and below[-1].startswith(".") and not wild[-1].startswith(".")
        return parts[: len(fixed)] == fixed and _matches(below, wild) and not (hidden or self._excluded(name))

    @cached_property
    def may_be_named_after_a_match(self) -> Callable[[str], object]:
        """A quick test of a file's own name: its start and its extension must be those of the pattern."""
        literals = re.split(r"[*?]|\[.*\]", os.path.basename(self.pattern))
        extension = os.path.splitext(f"_{literals[-1]}")[1]
        return re.compile(f"{re.escape(stem(literals[0]))}.*{re.escape(extension)}", re.DOTALL).match

    def _is_private(self, name: str) -> bool:
        if self.private is None or self.private.name not in f"{self.base}/{name}":  # far cheaper, and usual
            return False
        return os.path.normpath(os.path.join(self.base, name)).startswith(f"{self.private}/")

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


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not patterns:
        return not names
    if patterns[0] == "**":
        return any(_matches(names[skip:], patterns[1:]) for skip in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])
