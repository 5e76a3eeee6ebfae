"""Label tables: a row per recording, with outcomes and groups in named columns."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ekgmorph.errors import InputError
from ekgmorph.tables.numbers import is_missing, parse_numbers
from ekgmorph.tables.rows import (
    DELIMITERS,
    Row,
    body_rows,
    check_no_extra_cells,
    head_lines,
    head_rows,
    table_text,
    without_trailing_blanks,
)

_TRUTH = {
    **dict.fromkeys(("1", "yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("0", "no", "n", "false", "f"), 0.0),
}


@dataclass(frozen=True, eq=False)
class Table:
    """Cells stay text until a column is asked for. Column names match in any letter case."""

    columns: tuple[str, ...]
    _rows: list[Row] = field(repr=False)
    _delimiter: str = field(repr=False)

    def __len__(self) -> int:
        return len(self._rows)

    def text(self, column: str) -> list[str]:
        """The stripped cells, leading zeros included."""
        index = self._index(column)
        return [cells[index] if index < len(cells) else "" for _, cells in self._rows]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The cells as numbers, NaN where blank or NA."""
        cells = self.text(column)
        values = parse_numbers(cells, self._delimiter, lambda row: self._describe(column, row))
        if (overflowed := np.flatnonzero(np.isinf(values))).size:
            raise InputError(f"{self._describe(column, overflowed[0])} is too large; correct it")
        return values

    def booleans(self, column: str) -> NDArray[np.float64]:
        """1 for yes, 0 for no and NaN where blank or NA."""
        cells = self.text(column)
        values = {}
        for cell in dict.fromkeys(cells):
            whole, _, decimals = cell.lower().replace(",", ".").partition(".")
            if is_missing(cell):
                values[cell] = math.nan
            elif whole in _TRUTH and not decimals.strip("0"):
                values[cell] = _TRUTH[whole]
            else:
                raise InputError(
                    f"{self._describe(column, cells.index(cell))} is neither yes nor no; "
                    "write 1 or 0, yes or no, true or false, or leave it blank"
                )
        return np.array([values[cell] for cell in cells], np.float64)

    def _index(self, column: str) -> int:
        matches = [i for i, name in enumerate(self.columns) if _key(name) == _key(column)]
        if not matches:
            raise InputError(
                f"the table has no column {column!r}; choose from {', '.join(self.columns)}"
            )
        if len(matches) > 1:
            raise InputError(f"the table has {len(matches)} columns named {column!r}; keep one")
        return matches[0]

    def _describe(self, column: str, row: int) -> str:
        line, cells = self._rows[row]
        return f"{cells[self._index(column)]!r} in column {column!r} on line {line}"


def read_table(path: str | os.PathLike[str], required: Sequence[str]) -> Table:
    """Read a CSV or TSV file whose header is the row that holds the `required` columns."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot open the table {path}: {error.strerror}; check it") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise InputError("the table is a workbook, archive or Parquet file; save it as CSV UTF-8")
    text = table_text(data)
    delimiter, header = _find_header(text, required)
    columns = without_trailing_blanks(header.cells)
    rows = []
    for row in body_rows(text, delimiter, header.line + 1):
        check_no_extra_cells(row, len(columns))
        # Files joined end to end repeat their header.
        if row.cells == header.cells or all(map(is_missing, row.cells)):
            continue
        # Some programs leave out a row's last blank cells, but a lone cell is a note or a stump.
        if len(row.cells) == 1 and len(columns) > 2:
            raise InputError(
                f"line {row.line} has 1 of the table's {len(columns)} cells; complete or remove it"
            )
        rows.append(row)
    if not rows:
        raise InputError("the table has a header and no rows; add a row per recording")
    return Table(tuple(columns), rows, delimiter)


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _find_header(text: str, required: Sequence[str]) -> tuple[str, Row]:
    lines = head_lines(text)
    candidates = [(mark, row) for mark in DELIMITERS for row in head_rows(lines, mark)]
    if not candidates:
        raise InputError("the table is empty; give it a header and a row per recording")

    def absent(row: Row) -> list[str]:
        names = set(map(_key, row.cells))
        return [name for name in required if _key(name) not in names]

    def rank(candidate: tuple[str, Row]) -> tuple[int, bool, int]:
        row = candidate[1]
        # A title may repeat a column's name, but it stands alone on its line.
        return len(absent(row)), sum(map(bool, row.cells)) < 2, row.line

    delimiter, header = min(candidates, key=rank)
    if missing := absent(header):
        # With no match at all, the closest row may be a patient's, so it is not quoted.
        found = f" ({', '.join(header.cells)})" if len(missing) < len(required) else ""
        raise InputError(
            f"the table's header{found} has no column {', '.join(map(repr, missing))}; "
            "add it, or correct the name"
        )
    return delimiter, header
