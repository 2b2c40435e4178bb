"""What a file's name says about the log that it may have come from."""

import os
import re
from enum import Enum

_ARCHIVE = re.compile(r"\.(?:gz|bz2|xz|zst|lz4|zip)$")
_SEPARATOR = re.compile(r"(?<=.)[-._ ~]")
_STAMP = r"[-._](?:\d(?:[-._:+\dT]*[\dZ])?|old)"
_ROTATION = re.compile(_STAMP)
_NUMBERED = re.compile(r"[-_]\d{1,5}")
_COPY_WORD = r"(?:[-._ ]+\(?(?i:bak|backup|bkp|copy|orig|prev|save|tmp)\)?(?:[-._ ]?\d[-._\d]*)?|~)"
_COPY = re.compile(rf"(?:{_STAMP})?{_COPY_WORD}")
_PACKED_ROTATION = re.compile(rf"{_STAMP}\.[a-zA-Z]\w*")
_COUNTED = re.compile(r"(.+\.[a-zA-Z]\w*)\.\d{1,3}")


class Naming(Enum):
    ROTATION = "app.log.1, app.log-20260301.gz, app-2026-03-01.1.log"
    NUMBERED = "app-2.log, which is as likely to be the log of a second instance"
    COPY = "app.log.bak, app (copy).log, app.log.gz"


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def originals(name: str) -> dict[str, Naming]:
    """The names that this one may be a rotation or a copy of, the shortest first."""
    plain = _ARCHIVE.sub("", name)
    stem, extension = os.path.splitext(plain)
    found = {} if plain == name else {plain: Naming.COPY}
    for text, ending in ((plain, ""), (stem, extension)):
        for cut in (it.start() for it in _SEPARATOR.finditer(text)):
            if naming := _naming(text[:cut], text[cut:], packed=plain != name):
                found.setdefault(text[:cut] + ending, naming)
    return dict(sorted(found.items(), key=lambda item: len(item[0])))


def _naming(start: str, added: str, packed: bool) -> Naming | None:
    if _ROTATION.fullmatch(added):
        return Naming.NUMBERED if _NUMBERED.fullmatch(added) and not packed else Naming.ROTATION
    if _COPY.fullmatch(added) or ("." in start and _PACKED_ROTATION.fullmatch(added)):
        return Naming.COPY
    return None


def stem(name: str) -> str:
    """The part that a log's name shares with those of all its rotations."""
    return _SEPARATOR.split(name, 1)[0]


def uncounted(name: str) -> str:
    """`app.log` for `app.log.2.gz`. Such a counter means rotation even where the log itself is absent."""
    plain = _ARCHIVE.sub("", name)
    return counted[1] if (counted := _COUNTED.fullmatch(plain)) else plain


def dates(name: str) -> set[str]:
    return set(re.findall(r"\d{4}[-_.]?\d\d[-_.]?\d\d", name))


def shape(name: str) -> str:
    """The same for all the names that one rule of rotation gives."""
    return re.sub(r"\d+", "0", _ARCHIVE.sub("", name))
