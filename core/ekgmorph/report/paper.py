"""Where a beat's leads go on EKG paper, in millimetres from its top left corner."""

import math
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.resampling import resample
from ekgmorph.leads import CHEST_LEADS, STANDARD_LEADS
from ekgmorph.spec import BeatSpec

MM_PER_S = 25
MM_PER_MV = 10
# The calibration pulse, 1 mV for 0.2 s: across, then up from the baseline.
PULSE_MM = np.array([[1, 2.5, 2.5, 7.5, 7.5, 9], [0, 0, 10, 10, 0, 0]])

_CABRERA = ("aVL", "I", "aVR", "II", "aVF", "III", *CHEST_LEADS)
_DRAWN_HZ = 300
_SQUARE_MM = 5
_TALLEST_MM = 50


class Place(NamedTuple):
    """`lead` indexes the spec's `all_leads`. `x` is the trace's start, and `y` its baseline."""

    label: str
    lead: int
    sign: int
    x: int
    y: int


class Sheet(NamedTuple):
    width: int
    height: int
    places: list[Place]


def smooth_leads(beats: Floats, spec: BeatSpec) -> tuple[Floats, Floats]:
    """`[..., all_leads, points]`, fine enough to draw with straight lines, and their times."""
    factor = math.ceil(_DRAWN_HZ / spec.rate_hz)
    fine = resample(np.nan_to_num(beats), 1, factor)[..., : (spec.samples - 1) * factor + 1]
    return spec.with_all_leads(fine), np.arange(fine.shape[-1]) / (factor * spec.rate_hz)


def lay_out(signal: Floats, spec: BeatSpec, *, cabrera: bool = False) -> Sheet:
    """In columns of three, with rows far enough apart for `[..., all_leads, points]`."""
    leads = spec.all_leads
    order = [x for x in (_CABRERA if cabrera else STANDARD_LEADS) if x in leads]
    order += [x for x in leads if x not in order]
    rows = 3 if len(order) > 4 else 1
    column_mm = _whole_squares(MM_PER_S * spec.samples / spec.rate_hz + 2)
    places, top = [], 0
    for row in range(rows):
        own = [(x, leads.index(x), -1 if cabrera and x == "aVR" else 1) for x in order[row::rows]]
        heights = MM_PER_MV * np.array([sign * signal[..., lead, :] for _, lead, sign in own])
        above, below = (
            np.clip(x, least, _TALLEST_MM)
            for x, least in ((heights.max(), 11), (-heights.min(), 3))
        )
        baseline = top + _whole_squares(above)
        top = baseline + _whole_squares(below)
        places += [
            Place("-" * (sign < 0) + name, lead, sign, 10 + column * column_mm, baseline)
            for column, (name, lead, sign) in enumerate(own)
        ]
    return Sheet(10 + column_mm * math.ceil(len(order) / rows), top, places)


def _whole_squares(millimetres: float) -> int:
    return _SQUARE_MM * math.ceil(millimetres / _SQUARE_MM)
