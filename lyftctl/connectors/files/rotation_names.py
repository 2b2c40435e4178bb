"""What a file's name says about the log that it may have come from."""

import os
import re
from enum import Enum
from functools import lru_cache

_ARCHIVE = re.compile(r"\.(?:gz|bz2|xz|zst|lz4|zip)$")
_ZEROS = str.maketrans("123456789", "0" * 9)
_SEPARATOR = re.compile(r"(?<=.)[-._ ~]")
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_WORD = "|".join(f"{word[:3]}(?:{word[3:]})?" for word in f"{_MONTHS} {_DAYS}".split())
_STAMP = rf"[-._](?:(?:\d|{_WORD})(?:[-._:+\dTW]|{_WORD})*Z?(?<![-._:+])|old)"
_ROTATION = re.compile(_STAMP)
_NUMBERED = re.compile(r"[-_]\d{1,5}")
_COPY_WORD = r"(?:[-._ ]+\(?(?i:bak|backup|bkp|copy|orig|prev|save|tmp)\)?(?:[-._ ]?\d[-._\d]*)?|~)"
_COPY = re.compile(rf"(?:{_STAMP})?{_COPY_WORD}")
_HAS_EXTENSION = re.compile(r".+\.(?:log|txt|out|err|csv|tsv|json|jsonl|ndjson)")
_COUNTED = re.compile(r"(.+\.[a-zA-Z]\w*)\.\d{1,3}")


class Naming(Enum):
    ROTATION = "app.log.1, app.log-20260301.gz, app-2026-03-01.1.log"
    NUMBERED = "app-2.log, which is as likely to be the log of a second instance"
    COPY = "app.log.bak, app (copy).log, app.log.gz"
    LOOSE = "app.log.anything, which counts only once app.log itself has gone"


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def originals(name: str) -> dict[str, Naming]:
    """The names that this one may be a rotation or a copy of, the shortest first."""
    plain = _ARCHIVE.sub("", name)
    found = {} if plain == name else {plain: Naming.COPY}
    for start, end, naming in _additions(plain.translate(_ZEROS), packed=plain != name):
        found.setdefault(plain[:start] + plain[end:], naming)
    return dict(sorted(found.items(), key=lambda item: len(item[0])))


@lru_cache(1024)
def _additions(name: str, packed: bool) -> list[tuple[int, int, Naming]]:
    """The start, end and kind of each part that may have been added to the name.

    The caller turns every digit into 0, so that names which differ only in digits share a cache entry.
    """
    found = []
    for text in dict.fromkeys((name, os.path.splitext(name)[0])):
        for cut in (it.start() for it in _SEPARATOR.finditer(text)):
            if naming := _naming(text[:cut], text[cut:], packed, is_suffix=text == name):
                found.append((cut, len(text), naming))
    return found


def _naming(start: str, added: str, packed: bool, is_suffix: bool) -> Naming | None:
    if _ROTATION.fullmatch(added):
        return Naming.NUMBERED if _NUMBERED.fullmatch(added) and not packed else Naming.ROTATION
    if _COPY.fullmatch(added):
        return Naming.COPY
    if is_suffix and _HAS_EXTENSION.fullmatch(start):
        return Naming.COPY if packed else Naming.LOOSE
    return None


def stem(name: str) -> str:
    """The part that a log's name shares with those of all its rotations."""
    return _SEPARATOR.split(name, 1)[0]


def is_plain_rotation(name: str, log: str) -> bool:
    """Whether hardly anything but a rotation of the log has such a name. `orders.2.txt` might be anything."""
    return is_archive(name) or (name.startswith(log) and not name.endswith("old"))


def uncounted(name: str) -> str:
    """The name without its counter: `app.log` for `app.log.2.gz`.

    Such a counter means rotation even where the log itself is absent.
    """
    plain = _ARCHIVE.sub("", name)
    return counted[1] if (counted := _COUNTED.fullmatch(plain)) else plain


def dates(name: str) -> set[str]:
    return set(re.findall(r"\d{4}[-_.]?\d\d[-_.]?\d\d", name))


def shape(name: str) -> str:
    """The name with its numbers and dates blanked, so that all that one rule of rotation gives are equal."""
    return re.sub(rf"\d+|{_WORD}", "0", _ARCHIVE.sub("", name))
