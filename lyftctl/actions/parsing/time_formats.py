"""Time formats, compiled once into readers and writers. strptime is slow, and guesses in silence."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from operator import itemgetter, methodcaller

from lyftctl.actions.parsing.zones import OFFSET, Clock, fixed_zone
from lyftctl.sdk.lua.iso_times import EPOCH, iso_reader

Reader = Callable[[str], datetime]
"""Reads a time. Raises ValueError or OverflowError if the text is not in its format."""
Writer = Callable[[datetime], str | int]
"""Formats a time, which must be in UTC."""

EPOCH_MICROSECONDS = {"epoch_secs": 10**6, "epoch_msecs": 10**3, "%s": 10**6}
ISO = "default_iso"

_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_NUMBERS = {f"{number:{width}}": number for number in range(100) for width in ("", "02")}
_NUMBERS |= {name[:length]: n for n, name in enumerate(_MONTHS.split("|"), 1) for length in (3, None)}
_TOKEN = re.compile(r"%[-:]?\.?[369]?.?|\s+|[^%\s]+", re.DOTALL)
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%h": "%b"}
_SHORTHANDS |= {"%c": "%a %b %e %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S", "%r": "%I:%M:%S %p"}
_SHORTHANDS |= {"%+": "%Y-%m-%dT%H:%M:%S%.f%:z"}
_ONLY_WRITTEN = {"%u", "%w", "%G", "%g", "%V", "%U", "%W", "%C"}
_SMALL = {"m": "month", "d": "day", "e": "day", "H": "hour", "k": "hour", "I": "hour", "l": "hour"}
_SMALL |= {"M": "minute", "S": "second"}
_FRACTION_DIGITS = {"f": 6, "3f": 3, "6f": 6, "9f": 9}


def _names(names: str) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names.split("|"))


_DIRECTIVES = {
    **{f"%{flag}{letter}": (part, " ?([0-9]{1,2})") for letter, part in _SMALL.items() for flag in ("", "-")},
    **{f"%{name}": ("fraction", "([0-9]{1,9})") for name in _FRACTION_DIGITS},
    **{f"%.{name}": ("fraction", r"(?:\.([0-9]{1,9}))?") for name in _FRACTION_DIGITS},
    **dict.fromkeys(["%b", "%B"], ("month", f"((?i:{_names(_MONTHS)}))")),
    **dict.fromkeys(["%a", "%A"], ("weekday", f"((?i:{_names(_WEEKDAYS)}))")),
    **dict.fromkeys(["%z", "%:z"], ("offset", f"({OFFSET})")),
    "%Y": ("year", "([0-9]{4})"),
    "%y": ("year", "([0-9]{2})"),
    "%j": ("day of the year", "([0-9]{3})"),
    "%p": ("half", "([AaPp][Mm])"),
    "%Z": ("zone", "([A-Z]{1,5})"),
    "%s": ("epoch", ""),
}
"""For each directive, the part of a time that it gives, and a pattern with one group for its text."""
_DATE_PARTS = ("year", "month", "day", "day of the year")
_PARTS = (*_DATE_PARTS, "hour", "half", "minute", "second", "fraction", "offset", "zone")


def reader(format: str, clock: Clock) -> Reader:
    """A function that reads times in this format. Raises ValueError if the format cannot give one."""
    if format in EPOCH_MICROSECONDS:
        return _epoch_reader(EPOCH_MICROSECONDS[format])
    return iso_reader(clock.place) if format == ISO else _strftime_reader(_tokens(format), clock)


def writer(format: str) -> Writer:
    if format == ISO:
        return lambda time: time.isoformat("T", "milliseconds")[:-6] + "Z"
    if format in EPOCH_MICROSECONDS and format != "%s":
        unit = timedelta(microseconds=EPOCH_MICROSECONDS[format])
        return lambda time: (time - EPOCH) // unit
    tokens = _tokens(format)
    if not any(map(_own_writer, tokens)):
        return methodcaller("strftime", "".join(tokens))
    pieces = [_own_writer(token) or methodcaller("strftime", token) for token in tokens]
    return lambda time: "".join([write(time) for write in pieces])


def _tokens(format: str) -> list[str]:
    tokens = [it for token in _TOKEN.findall(format) for it in _TOKEN.findall(_SHORTHANDS.get(token, token))]
    for token in tokens:
        if token.startswith("%") and not _is_directive(token) and token != "%%":
            raise ValueError(f"`{token}` is not a supported directive")
    if not any(map(_is_directive, tokens)):
        raise ValueError(f"expected {ISO}, epoch_secs, epoch_msecs or a format such as %Y-%m-%d %H:%M:%S")
    return tokens


def _is_directive(token: str) -> bool:
    return token in _DIRECTIVES or token in _ONLY_WRITTEN


def _own_writer(token: str) -> Callable[[datetime], str] | None:
    """The writer for a directive that strftime lacks, or would answer in the machine's zone."""
    if token == "%s":
        return lambda time: str((time - EPOCH) // timedelta(seconds=1))
    if token == "%:z":
        return lambda time: "+00:00"
    if token.startswith("%") and (digits := _FRACTION_DIGITS.get(token.lstrip("%."))):
        point = "." if "." in token else ""
        return lambda time: point + f"{time.microsecond:06}000"[:digits]
    return None


def _epoch_reader(microseconds: int) -> Reader:
    is_number = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?").fullmatch

    def read(text: str) -> datetime:
        if not (match := is_number(text)):
            raise ValueError
        return EPOCH + timedelta(0, 0, int((Decimal(text) if match[1] else int(text)) * microseconds))

    return read


def _parts(tokens: list[str]) -> list[str]:
    if unread := _ONLY_WRITTEN.intersection(tokens):
        raise ValueError(f"`{min(unread)}` can be written, but not read")
    parts = [_DIRECTIVES[token][0] for token in tokens if token in _DIRECTIVES]
    if "epoch" in parts:
        raise ValueError("`%s` reads only by itself")
    if repeated := [part for part in parts if parts.count(part) > 1]:
        raise ValueError(f"the format gives the {repeated[0]} twice; `%m` is the month and `%M` the minute")
    if {"month", "day", "day of the year"} & set(parts) not in ({"month", "day"}, {"day of the year"}):
        raise ValueError("the format needs a month and a day, or else `%j`")
    if ("half" in parts) != bool({"%I", "%-I", "%l", "%-l"} & set(tokens)):
        raise ValueError("`%I` and `%p` go together; `%H` is the hour of a 24-hour clock")
    return parts


def _expression(tokens: list[str]) -> str:
    pieces = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token not in _DIRECTIVES:
            pieces.append(r"\s++" if token.isspace() else re.escape(token.replace("%%", "%")))
        elif _is_numeric(before) or _is_numeric(after):  # 2024111 could be January or November
            pieces.append(_DIRECTIVES[token][1].replace("{1,2}", "{2}"))
        else:
            pieces.append(_DIRECTIVES[token][1])
    return "".join(pieces)


def _is_numeric(token: str) -> bool:
    return token in _DIRECTIVES and _DIRECTIVES[token][1].removeprefix(" ?").startswith("([0-9]")


def _strftime_reader(tokens: list[str], clock: Clock) -> Reader:
    parts = _parts(tokens)
    # An empty last group stands for each part that the format lacks.
    fullmatch = re.compile(_expression(tokens) + "()", re.ASCII).fullmatch
    pick = itemgetter(*(parts.index(it) if it in parts else -1 for it in _PARTS))

    def read(text: str, assumed_year: int = clock.year or 0) -> datetime:
        if not (match := fullmatch(text)):
            raise ValueError
        year, month, day, ordinal, hour, half, minute, second, fraction, offset, zone = pick(match.groups())
        if not (year or assumed_year):
            return _most_recent(lambda year: read(text, year))
        time = datetime(
            _full_year(year) if year else assumed_year,
            _NUMBERS[month.lower() or "1"],
            _NUMBERS[day or "1"],
            _hour_of_day(int(hour), half) if half else _NUMBERS[hour or "0"],
            _NUMBERS[minute or "0"],
            _NUMBERS[second or "0"],
            int(fraction[:6].ljust(6, "0")) if fraction else 0,
            fixed_zone(offset) if offset else None,
        )
        if ordinal:
            time = _on_day(time, int(ordinal))
        return time if offset else clock.place(time, zone)

    return read


def _full_year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else 1969 + (int(digits) - 69) % 100


def _hour_of_day(hour: int, half: str) -> int:
    if not 1 <= hour <= 12:
        raise ValueError
    return hour % 12 + (12 if half.lower() == "pm" else 0)


def _on_day(new_year: datetime, ordinal: int) -> datetime:
    if (time := new_year + timedelta(ordinal - 1)).year != new_year.year:
        raise ValueError
    return time


def _most_recent(in_year: Callable[[int], datetime]) -> datetime:
    """The latest such time, for a text with no year.

    The sender's clock may be ahead, so a time up to a day from now still counts as past.
    """
    latest = datetime.now(UTC) + timedelta(days=1)
    for year in range(latest.year, latest.year - 9, -1):  # far enough back for a 29 February
        with suppress(ValueError):
            if (time := in_year(year)) <= latest:
                return time
    raise ValueError
