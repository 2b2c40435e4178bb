"""The rows of a lookup file. Every fault is a TableError with its line."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import regex

from lyftctl.codecs.delimited import TableError, rows
from lyftctl.model import event_json
from lyftctl.model.text import plural, some

Row = tuple[int, dict[str, Any]]
"""A line number, and the values by column."""

DELIMITERS = ",;\t|"
ROWS_ABOVE_HEADER = 50
_PADDING = regex.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]++$")


def json_rows(text: str, columns: Sequence[str]) -> Iterator[Row]:
    seen: set[str] = set()
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                row = event_json.decoder(dict)(line)
            except (msgspec.DecodeError, RecursionError) as error:
                raise TableError(f"expected one JSON object a line: {error}", number) from None
            seen.update(row)
            yield number, row
    if seen and (absent := set(columns) - seen):
        raise TableError(f"no row has {some(absent)}; the keys are {some(seen)}", 1)


def csv_rows(text: str, columns: Sequence[str], delimiter: str | None) -> Iterator[Row]:
    delimiter, start, header = _find_header(text, columns, delimiter or DELIMITERS)
    names = [_folded(name) for name in header]
    places = {column: _place(column, header, start) for column in columns}
    width = max(index for index, name in enumerate(names, 1) if name)
    for line, cells in rows(text, delimiter):
        cells = [_trimmed(cell) for cell in cells]
        if line <= start or not any(cells) or _repeats(cells, names):
            continue
        if len(cells) < width or any(cells[width:]):
            raise TableError(
                f"the row has {plural(len(cells), 'cell')} and the header names {width};"
                f" give one for each column, and quote any that holds {delimiter!r}",
                line,
            )
        yield line, {column: cells[place] for column, place in places.items()}


def _trimmed(cell: str) -> str:
    return cell.strip() if cell.isascii() else _PADDING.sub("", cell)


def _folded(name: str) -> str:
    return " ".join(_trimmed(name).casefold().replace("_", " ").replace("-", " ").split())


def _repeats(cells: list[str], names: list[str]) -> bool:
    return all(_folded(cell) == name for cell, name in zip(cells, names, strict=False))


def _find_header(text: str, columns: Sequence[str], delimiters: str) -> tuple[str, int, list[str]]:
    """The first row that names every column. That settles the delimiter too, so none is guessed."""
    wanted = set(map(_folded, columns))
    nearest: tuple[tuple[int, int], int, list[str]] = ((0, 0), 1, [])
    for delimiter in delimiters:
        with suppress(TableError):  # quotes make no sense with the wrong delimiter
            for line, cells in islice(rows(text, delimiter), ROWS_ABOVE_HEADER):
                found = wanted & set(map(_folded, cells))
                if found == wanted:
                    return delimiter, line, [_trimmed(cell) for cell in cells]
                if (score := (len(found), sum(map(bool, cells)))) > nearest[0]:
                    nearest = score, line, cells
    _, line, cells = nearest
    absent = [f"`{column}`" for column in set(columns) if _folded(column) not in map(_folded, cells)]
    names = some(f"`{cell[:40]}`" for cell in cells if cell) or "nothing"
    raise TableError(f"no header row has the column {some(absent)}; the nearest holds {names}", line)


def _place(column: str, header: list[str], line: int) -> int:
    places = [index for index, name in enumerate(header) if name == column]
    places = places or [index for index, name in enumerate(header) if _folded(name) == _folded(column)]
    if len(places) > 1:
        raise TableError(f"{len(places)} columns are called `{column}`; rename all but one", line)
    return places[0]
