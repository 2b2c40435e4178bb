"""Rows of delimited text, quoted as spreadsheets quote them."""

import csv
import io
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator

from lyftctl.model.limits import MAX_LINE_BYTES

csv.field_size_limit(MAX_LINE_BYTES)  # the default would refuse a cell that every other action takes


class TableError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def unescape_tab(text: str) -> str:
    r"""YAML reads `\t` as a tab only in double quotes."""
    return text.replace(r"\t", "\t")


def _one_character(text: str) -> str:
    if len(text) != 1 or text in '"\r\n':
        raise ValueError("expected one character, other than a quote or a line break")
    return text


Delimiter = Annotated[str, AfterValidator(unescape_tab), AfterValidator(_one_character)]


def rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on. Spaces after a delimiter are not part of a cell."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise TableError(
            'a quoted cell does not end at its closing quote; write a quote in one as ""', line
        ) from None
