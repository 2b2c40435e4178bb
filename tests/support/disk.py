"""A model of who wrote each file under a folder, kept by looking at the disk and never by asking lyftctl.

The user and lyftctl take turns. Whatever appears, changes or goes outside a user's turn is lyftctl's doing.
"""

import gzip
import os
import re
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

DELIVERED = re.compile(rb'\{"id":"([^"]+)".*"to":"(\w+)"\}')
"""A line that lyftctl wrote to an output. It names its event and that output."""


class Origin(Enum):
    MADE = "lyftctl made it"
    REMADE = "the user put it in the place of a file that lyftctl made, as gzip and `sed -i` do"
    COPY = "the user copied it from a file that lyftctl made"
    OWN = "it is wholly the user's own"


@dataclass(eq=False)
class File:
    """An inode. A symbolic link is a file whose one line is its target."""

    origin: Origin
    names: list = field(default_factory=list)
    lines: frozenset = frozenset()
    output: str | None = None
    """The output whose events it holds, or once held."""
    home: Path | None = None
    """Where lyftctl last put it."""
    is_excused: bool = False
    """It was away from home when a person accepted that output was missing."""

    @property
    def is_the_deployments(self):
        return self.origin in (Origin.MADE, Origin.REMADE)


def _lines_of(path):
    if path.is_symlink():
        return frozenset([os.fsencode(os.readlink(path))])
    content = path.read_bytes()
    return frozenset((gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).splitlines())


class Disk:
    def __init__(self, root):
        self.root = root
        self.files = {}
        """Each `File`, by inode number."""
        self.homes = set()
        """Every path at which lyftctl has put a file."""

    def _walk(self, folder):
        for path in sorted(folder.iterdir()):
            if path.is_symlink() or path.is_file():
                yield path
            elif not path.name.startswith("state"):
                yield from self._walk(path)

    def _look(self, origin_of):
        """Bring the model up to date, and return each file's earlier names and lines."""
        before = {file: (file.names, file.lines) for file in self.files.values()}
        names = {}
        for path in self._walk(self.root):
            names.setdefault(path.lstat().st_ino, []).append(path)
        for file in before:
            file.names, file.lines = [], frozenset()
        self.files = {inode: self.files.get(inode) or File(origin_of(it[0])) for inode, it in names.items()}
        for inode, file in self.files.items():
            file.names, file.lines = names[inode], _lines_of(names[inode][0])
            for found in filter(None, map(DELIVERED.fullmatch, file.lines)):
                file.output = found[2].decode()
        return before

    def after_user(self, origin_of=lambda path: Origin.OWN):
        """Call this between a deletion and a creation too, since the new file may get the freed inode."""
        self._look(origin_of)

    def after_lyftctl(self):
        """Return each file that lyftctl removed or cut, with the names that it had and the lines it lost."""
        before = self._look(lambda path: Origin.MADE)
        for file in self.files.values():
            for name in set(file.names) - set(before.get(file, [()])[0]):
                file.home = name
                self.homes.add(name)
        return [
            (file, names, lines - file.lines)
            for file, (names, lines) in before.items()
            if lines - file.lines or len(file.names) < len(names)
        ]

    def at(self, path):
        return self.files[path.lstat().st_ino]

    def holds(self, line):
        """Whether any file of the user's has this line, wherever it is and even if it is compressed."""
        return any(line in file.lines for file in self.files.values() if file.origin is Origin.OWN)

    def of_the_deployment(self):
        return [file for file in self.files.values() if file.is_the_deployments]
