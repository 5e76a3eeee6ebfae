"""Splitting a table's text into rows of cells."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ekgmorph.errors import InputError

DELIMITERS = ("\t", ";", ",", "|")
SPACES = " "
# Titles and notes may push the header this far down.
HEAD_LINES = 200


class Row(NamedTuple):
    """Stripped cells, and the line on which they end, counted from 1."""

    line: int
    cells: list[str]


def table_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the table is not UTF-8 text; save it as CSV UTF-8") from None


def head_lines(text: str) -> list[str]:
    return list(islice(io.StringIO(text, newline=None), HEAD_LINES))


def head_rows(lines: list[str], delimiter: str) -> list[Row]:
    """The non-blank rows, each line split alone so that a title's stray quote spoils no other."""
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            cells = next(
                csv.reader(
                    [_evenly_spaced(line, delimiter)], delimiter=delimiter, skipinitialspace=True
                )
            )
        except csv.Error:
            continue
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row(number, cells))
    return rows


def body_rows(text: str, delimiter: str, first_line: int) -> Iterator[Row]:
    """The non-blank rows from `first_line` on."""
    lines = islice(io.StringIO(text, newline=None), first_line - 1, None)
    reader = csv.reader(
        (_evenly_spaced(line, delimiter) for line in lines),
        strict=True,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    line = first_line - 1
    try:
        for cells in reader:
            line = first_line - 1 + reader.line_num
            if any(cells := list(map(str.strip, cells))):
                yield Row(line, cells)
    except csv.Error:
        raise InputError(
            f"line {line + 1} has an unbalanced quote or a cell over "
            f"{csv.field_size_limit():,} characters; correct that line"
        ) from None


def without_trailing_blanks(cells: list[str]) -> list[str]:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells[:width]


def check_no_extra_cells(row: Row, width: int) -> None:
    if any(row.cells[width:]):
        raise InputError(
            f"line {row.line} has {len(without_trailing_blanks(row.cells))} cells, but the table "
            f"has {width} columns; quote values that hold the separator, such as decimal commas"
        )


def _evenly_spaced(line: str, delimiter: str) -> str:
    return " ".join(line.split()) if delimiter == SPACES else line
