"""The rows that a morph works on: a beat each, or the reason why an input gave none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.quality import POSSIBLE_MV, amplitude_flags
from ekgmorph.errors import InputError
from ekgmorph.model.strips import NO_STRIPS, StripSpecs, strip_width
from ekgmorph.spec import BeatSpec


class Row(NamedTuple):
    id: str
    input: int  # the position of its source among the inputs
    beat: int | None = None  # its number within the recording, when every beat was asked for
    flags: tuple[str, ...] = ()
    reason: str = ""  # why it failed


@dataclass(frozen=True)
class Numbered(Sequence[Row]):
    """Rows that say nothing but their positions, and so need not be made, stored or sent."""

    positions: range

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, key: Any) -> Any:
        at = self.positions[key]
        return Numbered(at) if isinstance(at, range) else Row(str(at), at)

    def __iter__(self) -> Iterator[Row]:
        return map(Row, map(str, self.positions), self.positions)


def _join_rows(parts: Sequence[Sequence[Row]]) -> Sequence[Row]:
    ranges = [part.positions for part in parts if isinstance(part, Numbered)]
    if len(ranges) == len(parts) and all(a.stop == b.start for a, b in pairwise(ranges)):
        return Numbered(range(ranges[0].start, ranges[-1].stop))
    return [row for part in parts for row in part]


class Cutting(NamedTuple):
    """What to make of each recording."""

    spec: BeatSpec
    every_beat: bool = False
    strips: StripSpecs = NO_STRIPS


@dataclass(frozen=True, eq=False)
class BeatRows:
    """`signal` is `[n, leads, samples]`, and NaN in a row that has a reason.

    `strips` is `[n, values]`, and has no values unless a predictor takes a whole strip.
    """

    rows: Sequence[Row] = field(repr=False)
    signal: Floats = field(repr=False)
    strips: Floats = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: slice | Ints) -> "BeatRows":
        rows = self.rows[key] if isinstance(key, slice) else [self.rows[i] for i in key.tolist()]
        return BeatRows(rows, self.signal[key], self.strips[key])

    @staticmethod
    def join(parts: Sequence["BeatRows"], cutting: Cutting) -> "BeatRows":
        if len(parts) <= 1:
            return parts[0] if parts else BeatRows.failed([], cutting)
        return BeatRows(
            _join_rows([part.rows for part in parts]),
            np.concatenate([part.signal for part in parts]),
            np.concatenate([part.strips for part in parts]),
        )

    @staticmethod
    def failed(rows: Sequence[Row], cutting: Cutting) -> "BeatRows":
        shapes = cutting.spec.shape, (strip_width(cutting.strips),)
        return BeatRows(rows, *(np.full((len(rows), *s), np.nan, np.float32) for s in shapes))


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
    if -POSSIBLE_MV[1] <= signal.min(initial=0) and signal.max(initial=0) <= POSSIBLE_MV[1]:
        return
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
    beats: object,
    cutting: Cutting,
    rows: Sequence[Row] | None = None,
    strips: Floats | None = None,
    first_input: int = 0,
) -> BeatRows:
    """Check ready-cut beats. Their ids default to their positions."""
    spec = cutting.spec
    signal = _as_batch(as_float_array(beats), spec)
    if strips is None or strips.shape != (len(signal), strip_width(cutting.strips)):
        strips = np.empty((len(signal), 0), np.float32)
    if rows and len(rows) != len(signal):
        raise InputError(f"there are {len(rows)} rows for {len(signal)} beats; give one for each")
    check_values(signal, first_input)
    if not rows:
        return BeatRows(Numbered(range(first_input, first_input + len(signal))), signal, strips)
    given = enumerate(rows, first_input)
    return BeatRows([Row(x.id or str(at), at, x.beat, x.flags) for at, x in given], signal, strips)


def with_flags(beats: BeatRows, spec: BeatSpec) -> BeatRows:
    """Ready-cut beats that came with no flags get those that their size earns."""
    pairs = zip(beats.rows, amplitude_flags(beats.signal, spec.leads), strict=True)
    rows = [row._replace(flags=flags) if flags and not row.flags else row for row, flags in pairs]
    return BeatRows(rows, beats.signal, beats.strips)
