"""The files that a survey has no position for, with what their names and first bytes say."""

import secrets
import time
from collections import defaultdict

from msgspec.structs import replace
from xxhash import xxh32_hexdigest

from lyftctl.codecs.positions import WINDOW, Position, first_line
from lyftctl.connectors.files.content import stamp
from lyftctl.connectors.files.reading.copies import is_fresh
from lyftctl.connectors.files.reading.listing import FileListing, Found
from lyftctl.connectors.files.rotation_names import Naming, is_archive, uncounted
from lyftctl.sdk.system.disk import identity


def replica_key(generation: str) -> str:
    """The part of a generation's id that decides which replica reads it.

    Every replica works out the same key for a new file, and the file's heirs and copies keep it.
    """
    return generation.partition("-")[0]


def new_generation(file: Found, kin: str = "") -> str:
    """A new id for the file. `kin` is a generation that the same replica must read."""
    return f"{replica_key(kin) or xxh32_hexdigest(str(file.stat.st_ino).encode())}-{secrets.token_hex(8)}"


def age(file: Found) -> tuple[int, int]:
    """A sort key that puts the oldest file first."""
    return file.stat.st_mtime_ns, file.position.born


class Newcomers:
    def __init__(
        self, listing: FileListing, files: list[Found], homes: set[str], first_look: bool, reads: bool
    ) -> None:
        """`homes` are the places of the known logs.

        Unless the survey is for a job, which `reads`, it opens only the files that may be related to others.
        """
        self._listing, self._since = listing, 0 if first_look else time.time_ns()
        self._known, self._homes = homes, homes | {file.place for file in files}
        self.files: dict[Found, bytes] = {}
        """The newcomers, each with its first bytes if there is another file to compare those with."""
        self._named_after: dict[str, list[Found]] = defaultdict(list)
        for file in files:
            if file.position.first is None and not (file.waits or file.position.ignored or file.finished):
                self._meet(file)
        for file in self.files:
            if reads or file.homes or file.place in homes or file.place in self._named_after:
                self._begin(file)

    def has_namesakes(self, home: str) -> bool:
        """Whether `named_after` may find anything. It is far cheaper, and most logs have no new rotation."""
        return home in self._named_after

    def named_after(self, *homes: str) -> list[Found]:
        found = (file for home in homes for file in self._named_after.get(home, ()))
        return [file for file in dict.fromkeys(found) if file in self.files]

    def meet_again(self, file: Found) -> None:
        """Treat a file as new, because its generation has passed to another file."""
        file.generation, file.position = "", Position(file.name, file.stat.st_ino)
        self._meet(file)
        self._begin(file)

    def _meet(self, file: Found) -> None:
        named, counted = {} if file.departed else self._listing.homes_of(file.place), _counted_from(file)
        wanted = (it for it in named if it in self._homes or not file.selected or it == counted)
        file.homes |= {home: named[home] for home in wanted}
        self.files[file] = b""
        for home in file.homes:
            self._named_after[home].append(file)
        if not file.generation:
            rotated = (home for home, naming in file.homes.items() if naming is Naming.ROTATION)
            home = next((it for it in rotated if self._listing.is_log(it) or it == counted), file.place)
            position = replace(file.position, modified=file.stat.st_mtime_ns, grows=home in self._known)
            file.position = position.at(file.name, file.place, home)

    def _begin(self, file: Found) -> None:
        _, born = identity(file.path) or (0, 0)
        file.position = replace(file.position, born=file.position.born or born)
        if not file.stat.st_size or (content := file.open()) is None:
            return
        head = content.read(0, WINDOW)
        self.files[file] = head if file.homes else b""  # a spool may hold a great many
        position = replace(file.position, packed=content.compressed, modified=file.stat.st_mtime_ns)
        if head:
            grows = position.grows or bool(file.generation)
            file.position = replace(position, first=first_line(head), since=self._since, grows=grows)
        elif content.fault:
            file.position, file.waits = position, True
            if not (is_archive(file.place) and self._homes & file.homes.keys() and is_fresh(file)):
                file.fault = f"{file.name} is {content.fault}"
        elif content.compressed:
            file.position = replace(position, finished=stamp(file.stat), sealed=True)


def _counted_from(file: Found) -> str:
    folder, slash, name = file.place.rpartition("/")
    return folder + slash + uncounted(name)
