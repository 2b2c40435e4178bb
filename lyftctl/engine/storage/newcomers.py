"""The files that a survey has no position for, with what their names and first bytes say."""

import os
import secrets
import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh32_hexdigest

from lyftctl.engine.storage.copies import QUIET_SECONDS, quiet_for
from lyftctl.engine.storage.disk import identity
from lyftctl.engine.storage.listing import Found, Listing
from lyftctl.engine.storage.positions import WINDOW, first_line, stamp
from lyftctl.engine.storage.rotation_names import Naming, is_archive, uncounted


def replica_key(generation: str) -> str:
    """Every replica works out the same one for a new file, and the file's heirs and copies keep it."""
    return generation.partition("-")[0]


def new_generation(file: Found, kin: str = "") -> str:
    return f"{replica_key(kin) or xxh32_hexdigest(str(file.stat.st_ino).encode())}-{secrets.token_hex(8)}"


def age(file: Found) -> tuple[int, int]:
    """The oldest sorts first."""
    return file.stat.st_mtime_ns, file.position.born


class Newcomers:
    def __init__(self, listing: Listing, files: list[Found], homes: set[str], first_look: bool) -> None:
        """`homes` are the places of every generation that is known."""
        self._listing, self._since = listing, 0 if first_look else time.time_ns()
        self._homes = homes | {file.place for file in files}
        self.files: dict[Found, bytes] = {}
        """Each with its first bytes, if there is another file to compare those with."""
        self._named_after: dict[str, list[Found]] = defaultdict(list)
        for file in files:
            if file.position.first is None and not (file.waits or file.position.ignored or file.finished):
                self.meet(file)

    def named_after(self, *homes: str) -> list[Found]:
        found = (file for home in homes for file in self._named_after.get(home, ()))
        return [file for file in dict.fromkeys(found) if file in self.files]

    def meet(self, file: Found) -> None:
        named = self._listing.homes_of(file.place) if not file.departed else {}
        wanted = (it for it in named if it in self._homes or not file.selected or it == _counted_from(file))
        file.homes |= {home: named[home] for home in wanted}
        if not file.generation:
            self._place(file)
        head = self._begin(file) if file.stat.st_size else b""
        self.files[file] = head if file.homes else b""  # a spool may hold a great many
        for home in file.homes:
            self._named_after[home].append(file)

    def _place(self, file: Found) -> None:
        _, born = identity(Path(file.path)) or (0, 0)
        rotated = (home for home, naming in file.homes.items() if naming is Naming.ROTATION)
        home = next(
            (it for it in rotated if self._listing.is_log(it) or it == _counted_from(file)), file.place
        )
        position = replace(file.position, born=born, modified=file.stat.st_mtime_ns)
        file.position = position.at(file.name, file.place, home)

    def _begin(self, file: Found) -> bytes:
        if (content := file.open()) is None:
            return b""
        head = content.read(0, WINDOW)
        position = replace(file.position, packed=content.compressed, modified=file.stat.st_mtime_ns)
        if head:
            file.position = replace(position, first=first_line(head), since=self._since)
        elif content.fault:
            file.position, file.waits = position, True
            if not self._is_being_made(file):
                file.fault = f"{file.name} is {content.fault}"
        elif content.compressed:
            file.position = replace(position, finished=stamp(file.stat), sealed=True)
        return head

    def _is_being_made(self, file: Found) -> bool:
        return (
            is_archive(file.place)
            and bool(self._homes & file.homes.keys())
            and quiet_for(file) < QUIET_SECONDS
        )


def _counted_from(file: Found) -> str:
    folder, name = os.path.split(file.place)
    return os.path.join(folder, uncounted(name))
