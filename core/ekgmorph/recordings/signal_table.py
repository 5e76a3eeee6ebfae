"""CSV, TSV and plain text: a column per lead and a row per sample."""

import re
from collections.abc import Sequence

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import RecordingError
from ekgmorph.leads import is_ekg_lead
from ekgmorph.recordings.channels import Channel, names_leads
from ekgmorph.recordings.supplied import Supplied
from ekgmorph.recordings.table_layout import Column, Layout, find_layout, seconds_per
from ekgmorph.recordings.units import millivolts_per
from ekgmorph.tables.numbers import is_number, parse_numbers
from ekgmorph.tables.rows import body_rows, check_no_extra_cells, table_text

_TIME_NAME = re.compile(r"t|(?:elapsed[ _]?)?time(?:[ _]?stamp)?|elapsed|zeit|temps|tiempo")
_COUNTER_NAME = re.compile(r"|n|index|idx|unnamed: 0|samples?(?:[ _]?(?:#|no\.?|number|index))?")
_CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):(\d\d[.,]\d+)(?:Z|[+-]\d\d:?\d\d)?[\]']*$")
_NOTED_RATE = re.compile(
    r"(?i)\b(?:sampl\w*[ _]?(?:rate|freq\w*)|fs)(?:\W{0,3}hz)?[^\w\n]{1,8}"
    r"(\d+(?:[.,]\d{1,2}|\.0+)?) ?(?:hz|hertz|[,;\"\t]*$)",
    re.MULTILINE,
)
_NOTED_UNIT = re.compile(r"(?im)^[#\" ]*units?[^\w\n]{1,8}(\w+)[,;\"\t ]*$")
# Times without a unit are seconds if they step by this or less: as milliseconds it would be 50 kHz.
_LONGEST_STEP_S = 0.02


def read_channels(data: bytes, supplied: Supplied) -> list[Channel]:
    text = table_text(data)
    layout = find_layout(text)
    lines, cells = _body(text, layout)
    width = len(layout.columns)

    def numbers(indices: Sequence[int]) -> Floats:
        """`[columns, rows]`, parsed together because they share one decimal mark."""

        def describe(at: int) -> str:  # without the value, which could be a name or a date
            column, row = divmod(at, len(lines))
            return f"the cell in column {indices[column] + 1} on line {lines[row]}"

        chosen = [cell for index in indices for cell in cells[index::width]]
        return parse_numbers(chosen, layout.delimiter, describe).reshape(len(indices), len(lines))

    names = [column.name for column in layout.columns]
    named = names_leads(names)
    time = _time_column(layout.columns)
    if named:
        signals = [i for i, name in enumerate(names) if is_ekg_lead(name)]
    elif layout.header:
        signals = [i for i, n in enumerate(names) if not _COUNTER_NAME.fullmatch(n.lower())]
        signals = [i for i in signals if i != time]
    else:
        signals = list(range(width))
        spare = width - len(supplied.leads or signals)
        if spare > 0 and not any(cells[width - 1 :: width]):  # a separator ends every line
            signals.pop()
    one_spare = supplied.leads and len(signals) == len(supplied.leads) + 1
    if not named and time is None and one_spare and _counts_up(cells[signals[0] :: width]):
        time = signals.pop(0)

    rate_hz = None
    if time is not None:
        stamps = cells[time::width]
        if any(stamps) and ":" not in stamps[0]:
            unit = layout.columns[time].unit or layout.columns[time].name
            rate_hz = _rate(numbers([time])[0], seconds_per(unit), lines)
        elif (times := _clock_times(stamps)) is not None:
            rate_hz = _rate(times, 1.0, lines)
    if rate_hz is None and (noted := _NOTED_RATE.search(layout.notes)):
        rate_hz = float(noted[1].replace(",", "."))
    noted_unit = next(filter(millivolts_per, _NOTED_UNIT.findall(layout.notes)), "")
    if not signals:
        raise RecordingError("the table has no column of samples; give a column per lead")
    return [
        Channel(names[i] if named else "", values, layout.columns[i].unit or noted_unit, rate_hz)
        for i, values in zip(signals, numbers(signals), strict=True)
    ]


def _body(text: str, layout: Layout) -> tuple[list[int], list[str]]:
    """Each row's line number, and all the cells, row after row."""
    width = len(layout.columns)
    lines: list[int] = []
    cells: list[str] = []
    for row in body_rows(text, layout.delimiter, layout.first_line):
        if row.cells[0].partition(" ")[0] == "#":  # a comment, unlike a spreadsheet's #DIV/0!
            continue
        if len(row.cells) < width:
            raise RecordingError(
                f"line {row.line} has {len(row.cells)} of the table's {width} cells, so it is "
                "truncated or is not a row of samples; complete or remove that line"
            )
        check_no_extra_cells(row, width)
        if row.cells[:width] == layout.header:
            raise RecordingError(
                f"the header comes again on line {row.line}, so the table may join several "
                "recordings; save one recording per file, with one header"
            )
        lines.append(row.line)
        cells += row.cells[:width]
    if not lines:
        raise RecordingError("the table has a header and no rows of samples; export it again")
    return lines, cells


def _time_column(columns: list[Column]) -> int | None:
    for index, (name, _) in enumerate(columns):
        if _TIME_NAME.fullmatch(name.lower()) or seconds_per(name):
            return index
    return 0 if seconds_per(columns[0].unit) else None


def _counts_up(cells: list[str]) -> bool:
    if not all(map(is_number, cells)):
        return _clock_times(cells) is not None
    times = parse_numbers(cells, ",", lambda _: "a cell of the first column")
    return bool((times[1:] > times[:-1]).all())


def _clock_times(cells: list[str]) -> Floats | None:
    """Seconds from times such as 0:01.002 or 2020-01-01 10:00:01.002; None for anything else."""
    times = []
    for cell in cells:
        if not (match := _CLOCK.search(cell)):
            return None
        times.append(
            3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
        )
    return np.unwrap(times, period=24 * 3600)


def _rate(times: Floats, seconds: float | None, lines: list[int]) -> float | None:
    """The rate that evenly spaced times state; None if their unit leaves it open."""
    if len(times) < 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.diff(times)
        step = float(np.nansum(steps) / len(steps))
        # Times rounded to the millisecond wobble by most of a step; a lost row adds a whole one.
        errors = np.nan_to_num(np.abs(steps - step), nan=np.inf)
    if not 0 < step < np.inf or errors.max() > 0.8 * step:
        raise RecordingError(
            f"the time column does not rise evenly at line {lines[errors.argmax() + 1]}: rows are "
            "missing, repeated or out of order, or the times are too coarse; restore the rows, or "
            "remove the column and give --rate (rate_hz= in Python)"
        )
    if seconds is None and step > _LONGEST_STEP_S:
        return None
    rate_hz = 1 / step / (seconds or 1.0)
    rounding = max(float(np.ptp(steps)) / (step * len(steps)), 1e-6)
    whole = float(np.round(rate_hz))
    return whole if abs(rate_hz - whole) <= rounding * rate_hz else rate_hz
