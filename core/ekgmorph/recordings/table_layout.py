"""Finding the header, the units and the first row of samples in a signal table."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from ekgmorph.errors import RecordingError
from ekgmorph.leads import is_ekg_lead
from ekgmorph.recordings.limits import MAX_CHANNELS
from ekgmorph.recordings.units import millivolts_per
from ekgmorph.tables.numbers import is_missing, is_number
from ekgmorph.tables.rows import (
    DELIMITERS,
    SPACES,
    Row,
    head_lines,
    head_rows,
    without_trailing_blanks,
)

_PROBE_LINES = 8
_LONGEST_LINE = 32 * MAX_CHANNELS
_NAME_AND_UNIT = re.compile(r"(.*?) ?[(\[]([^()\[\]]*)[)\]]|(.+?)(?: in |[ _/]+)([^ _/]+)")
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\u03bcs", "microseconds"), 1e-6),
}


class Column(NamedTuple):
    name: str
    unit: str


class Layout(NamedTuple):
    """`notes` is the text above the header. Without a header, the columns' names are empty."""

    delimiter: str
    notes: str
    header: list[str]
    columns: list[Column]
    first_line: int


def seconds_per(unit: str) -> float | None:
    return _TIME_UNITS.get(unit.casefold())


def find_layout(text: str) -> Layout:
    lines = head_lines(text)
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise _transposed()
    # Titles come first, so the last lines of the head show what a row of samples looks like.
    probe = [line for line in lines if re.search(r"\d", line)][-_PROBE_LINES:]
    delimiter = max((*DELIMITERS, SPACES), key=lambda mark: _fit(head_rows(probe, mark)))
    rows = head_rows(lines, delimiter)
    numeric = [row for row in head_rows(probe, delimiter) if any(map(is_number, row.cells))]
    if not numeric:
        raise RecordingError(
            "the table holds no rows of samples; give a column per lead and a row per sample"
        )
    width = Counter(len(row.cells) for row in reversed(numeric)).most_common(1)[0][0]
    if width > MAX_CHANNELS or sum(is_ekg_lead(row.cells[0]) for row in numeric) > 1:
        raise _transposed()

    ranks = [_header_rank(row, delimiter, numeric[-1]) for row in rows]
    if any(ranks):
        at = ranks.index(max(ranks))
        header, below = _header_cells(rows[at], delimiter), at + 1
    else:
        at, header, below = _without_lead_names(rows, delimiter, numeric[-1], width)
    columns = [_column(cell) for cell in header or [""] * width]
    if header and below < len(rows) and (units := _units(rows[below])):
        units += [""] * len(columns)
        columns = [Column(c.name, unit or c.unit) for c, unit in zip(columns, units, strict=False)]
        below += 1
    first_line = rows[below - 1].line + 1 if header else rows[below].line
    return Layout(delimiter, "".join(lines[: rows[at].line - 1]), header, columns, first_line)


def _fit(rows: list[Row]) -> int:
    """How well a delimiter splits: numbers count for it, and other text against it."""
    return sum(
        1 if is_number(cell) else -(not is_missing(cell)) for row in rows for cell in row.cells
    )


def _header_cells(row: Row, delimiter: str) -> list[str]:
    cells = row.cells
    if delimiter == SPACES:  # "Lead I (mV)" is one name, and a comment mark is none
        cells = re.findall(r"(?i)(?:(?:lead|ecg|ekg) )?[^\s#]+(?: [(\[]\S*[)\]])?", " ".join(cells))
    return without_trailing_blanks([cell.strip("#' ") for cell in cells])


def _header_rank(row: Row, delimiter: str, sample: Row) -> int:
    """How many leads a row names, plus one if it is as wide as a row of samples."""
    if any(map(is_number, row.cells)):
        return 0
    cells = _header_cells(row, delimiter)
    count = sum(is_ekg_lead(_column(cell).name) for cell in cells)
    fits = len(without_trailing_blanks(sample.cells)) <= len(cells) <= len(sample.cells)
    # A title may mention a lead, too.
    sentence = delimiter == SPACES and len(cells) > 3
    return count + fits if count > 1 or (count and fits and not sentence) else 0


def _without_lead_names(
    rows: list[Row], delimiter: str, sample: Row, width: int
) -> tuple[int, list[str], int]:
    """The index of the table's top row, its header if it has one, and the index of its body."""
    text_columns = {i for i, cell in enumerate(sample.cells) if not _is_sample(cell)}
    fewest = min(2, sum(map(is_number, sample.cells)))

    def holds_samples(row: Row) -> bool:
        cells = [cell for i, cell in enumerate(row.cells) if i not in text_columns]
        numbers = sum(map(is_number, cells))
        # A first row with a bad cell is refused later, rather than skipped as a title.
        mostly = len(row.cells) == width and 2 * numbers > len(cells)
        return numbers >= fewest and (mostly or all(map(_is_sample, cells)))

    body = next((i for i, row in enumerate(rows) if holds_samples(row)), len(rows) - 1)
    numbering = [cell for cell in rows[body].cells if cell]
    if len(numbering) > 2 and numbering == [str(n) for n in range(len(numbering))]:
        return body, rows[body].cells, body + 1  # the header that pandas gives an array
    top = body - 1 if body < 2 or not _units(rows[body - 1]) else body - 2
    header = _header_cells(rows[top], delimiter) if top >= 0 else []
    # A row that mentions a lead has already been judged a title.
    title = any(is_ekg_lead(_column(cell).name) for cell in header)
    if len(header) == width and (width > 1 or _column(header[0]).unit) and not title:
        return top, header, top + 1
    return body, [], body


def _is_sample(cell: str) -> bool:
    return is_number(cell) or is_missing(cell)


def _column(cell: str) -> Column:
    """Split "II (mV)", "II [uV]", "II_mV" or "time/s"."""
    cell = unicodedata.normalize("NFKC", cell)
    if len(cell) < 64 and (match := _NAME_AND_UNIT.fullmatch(cell)):
        name, unit = (group for group in match.groups() if group is not None)
        if not is_ekg_lead(cell) and (millivolts_per(unit) or seconds_per(unit)):
            return Column(name, unit)
    return Column(cell, "")


def _units(row: Row) -> list[str]:
    """The cells of a row of units, and nothing for any other row."""
    cells = [cell.strip("#'()[] ") for cell in row.cells]
    units = [cell if millivolts_per(cell) or seconds_per(cell) else "" for cell in cells]
    return units if any(units) and not any(map(is_number, cells)) else []


def _transposed() -> RecordingError:
    return RecordingError(
        "the table is transposed, or has too many columns; "
        "give a column per lead and a row per sample"
    )
