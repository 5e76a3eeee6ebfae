"""The rows that a morph works on: a beat each, or the reason why an input gave none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.quality import POSSIBLE_MV, amplitude_flags
from ekgmorph.errors import InputError
from ekgmorph.spec import BeatSpec


class Row(NamedTuple):
    id: str
    input: int  # the position of its source among the inputs
    beat: int | None = None  # its number within the recording, when every beat was asked for
    flags: tuple[str, ...] = ()
    reason: str = ""  # why it failed


@dataclass(frozen=True, eq=False)
class BeatRows:
    """`signal` is `[n, leads, samples]`, and NaN in a row that has a reason."""

    rows: Sequence[Row] = field(repr=False)
    signal: Floats = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> "BeatRows":
        return BeatRows(
            [self.rows[position] for position in positions.tolist()], self.signal[positions]
        )

    @staticmethod
    def join(parts: Sequence["BeatRows"], spec: BeatSpec) -> "BeatRows":
        if len(parts) == 1:
            return parts[0]
        signals = [np.empty((0, *spec.shape), np.float32), *(part.signal for part in parts)]
        return BeatRows([row for part in parts for row in part.rows], np.concatenate(signals))

    @staticmethod
    def failed(rows: Sequence[Row], spec: BeatSpec) -> "BeatRows":
        return BeatRows(rows, np.full((len(rows), *spec.shape), np.nan, np.float32))


def as_float_array(beats: object) -> Floats:
    try:
        array = np.asarray(beats)
    except ValueError:
        raise InputError("the beats differ in shape; give one array [n, leads, samples]") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"the beats hold {array.dtype} values; give numbers, in millivolts")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def _as_batch(array: Floats, spec: BeatSpec) -> Floats:
    if array.shape[-2:] != spec.shape or array.ndim > 3:
        advice = "; swap the last two axes" if array.shape[:-3:-1] == spec.shape else ""
        raise InputError(
            f"the beats have shape {list(array.shape)}, but this model takes [n, "
            f"{len(spec.leads)}, {spec.samples}]: leads {', '.join(spec.leads)} at "
            f"{spec.rate_hz:g} Hz{advice}"
        )
    return array.reshape(-1, *spec.shape)


def check_values(signal: Floats, first_input: int) -> None:
    peaks = np.maximum(signal.max(axis=(1, 2)), -signal.min(axis=(1, 2)))
    for index in np.flatnonzero(~(peaks <= POSSIBLE_MV[1])):
        if not np.isfinite(peaks[index]):
            raise InputError(
                f"beat {first_input + index} holds NaN or infinite samples; remove or repair it"
            )
        raise InputError(
            f"beat {first_input + index} reaches {peaks[index]:.4g} mV, far from any real EKG; "
            "give beats in millivolts"
        )


def rows_of_array(
    beats: object, spec: BeatSpec, rows: Sequence[Row] | None = None, first_input: int = 0
) -> BeatRows:
    """Check ready-cut beats and flag the doubtful ones. Their ids default to their positions."""
    signal = _as_batch(as_float_array(beats), spec)
    if rows and len(rows) != len(signal):
        raise InputError(f"there are {len(rows)} rows for {len(signal)} beats; give one for each")
    check_values(signal, first_input)
    given = rows or [Row("", 0)] * len(signal)
    flagged = zip(given, amplitude_flags(signal, spec.leads), strict=True)
    return BeatRows(
        [
            Row(row.id or str(position), position, row.beat, row.flags or flags)
            for position, (row, flags) in enumerate(flagged, first_input)
        ],
        signal,
    )
