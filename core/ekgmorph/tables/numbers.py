"""Numbers written with decimal points or commas, refusing those that could be either."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ekgmorph.errors import InputError

_MISSING = frozenset(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "\N{EN DASH}")
)
_PLAIN = re.compile(r"[0-9eE+.-]*")
_SPACING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_GROUPING = {".": "," + _SPACING, ",": "." + _SPACING}
_SPELLING = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)(?:[{mark}]\d+)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, grouping in _GROUPING.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def parse_numbers(
    cells: Sequence[str], delimiter: str, describe: Callable[[int], str]
) -> NDArray[np.float64]:
    """The cells' values, NaN where missing. `describe` names the cell at an index, for errors.

    "1,234" takes the decimal mark that the other cells prove. Without proof it is refused, as is
    "1.234" between semicolons, which is how decimal-comma countries write a thousand.
    """
    if delimiter != ";" and _PLAIN.fullmatch("".join(cells)):
        with contextlib.suppress(ValueError):
            return np.array(cells, np.float64)

    readings = {cell: _readings(cell) for cell in dict.fromkeys(cells) if not is_missing(cell)}
    proven = {mark for options in readings.values() if len(options) == 1 for mark in options}
    values = {}
    for cell, options in readings.items():
        if not options:
            raise InputError(
                f"{describe(cells.index(cell))} is not a number; correct it or leave it blank"
            )
        if len(set(options.values())) == 1:
            values[cell] = next(iter(options.values()))
        elif len(proven) == 1:
            values[cell] = options[next(iter(proven))]
        elif not proven and "." in cell and delimiter != ";":
            values[cell] = options["."]
        else:
            low, high = sorted(options.values(), key=abs)
            raise InputError(
                f"{describe(cells.index(cell))} is ambiguous: it could be {low:g} or {high:g}; "
                "save the table with commas between cells, decimal points and no thousands marks"
            )
    return np.array([values.get(cell, math.nan) for cell in cells], np.float64)


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that can have written it."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(cell.translate(_TO_PLAIN[mark]))
        for mark, spelling in _SPELLING.items()
        if spelling.fullmatch(cell)
    }
