"""What a cardiologist would measure on a beat."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.delineation import DELINEATION_HZ, NOT_FOUND, delineate, samples
from ekgmorph.beats.resampling import resample
from ekgmorph.spec import BeatSpec

INTERVALS = ("pr_ms", "qrs_ms", "qt_ms")
GLOBAL_MEASURES = (*INTERVALS, "axis_deg")
LEAD_MEASURES = ("st_mv", "r_mv", "t_mv")
ST_AFTER_QRS_MS = 60

_BEATS_AT_ONCE = 256
# Below this net area in the frontal plane, in mV ms, the axis is indeterminate.
_LEAST_QRS_AREA = 2.0


@dataclass(frozen=True, eq=False)
class Measurements:
    """Shaped like the beats' leading axes, and NaN where a value cannot be measured.

    `st_mv`, `r_mv` and `t_mv` have a last axis of `leads`, and count from the level at the QRS's
    onset. `bounds_ms` holds the P onset, QRS onset, QRS end and T end, from the beat's anchor.
    """

    leads: tuple[str, ...]
    pr_ms: Floats
    qrs_ms: Floats
    qt_ms: Floats
    axis_deg: Floats
    st_mv: Floats = field(repr=False)
    r_mv: Floats = field(repr=False)
    t_mv: Floats = field(repr=False)
    bounds_ms: Floats = field(repr=False)

    def columns(self) -> dict[str, Floats]:
        """Every measurement under a name of its own, such as `qrs_ms` or `st_mv_V2`."""
        return {name: getattr(self, name) for name in GLOBAL_MEASURES} | {
            f"{name}_{lead}": getattr(self, name)[..., index]
            for name in LEAD_MEASURES
            for index, lead in enumerate(self.leads)
        }


def measure(beats: Floats, spec: BeatSpec) -> Measurements:
    """Of `[..., leads, samples]` in `spec`."""
    beats = np.asarray(beats, np.float32)
    flat = beats.reshape(-1, *spec.shape)
    blocks = [
        _measure_block(flat[first : first + _BEATS_AT_ONCE], spec)
        for first in range(0, max(1, len(flat)), _BEATS_AT_ONCE)
    ]
    joined = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Measurements(
        spec.all_leads, *(x.reshape((*beats.shape[:-2], *x.shape[1:])) for x in joined)
    )


def change(name: str, before: Floats, after: Floats) -> Floats:
    """`after - before`; for the axis, the shorter way round."""
    return (after - before + 180) % 360 - 180 if name == "axis_deg" else after - before


def _measure_block(beats: Floats, spec: BeatSpec) -> Sequence[Floats]:
    usable = np.isfinite(beats).all(axis=(1, 2), keepdims=True)
    fine = resample(np.where(usable, beats, 0), spec.rate_hz, DELINEATION_HZ)
    anchor = round(spec.anchor * DELINEATION_HZ / spec.rate_hz)
    waves = delineate(fine, anchor)
    indices = np.stack(waves, axis=1)
    bounds = np.where(indices == NOT_FOUND, np.nan, (indices - anchor) * 1000 / DELINEATION_HZ)
    p_onset, qrs_onset, qrs_end, t_end = bounds.T

    leads = spec.with_all_leads(fine)
    rows, last = np.arange(len(leads)), leads.shape[2] - 1
    level = np.where(np.isnan(qrs_onset)[:, None], np.nan, leads[rows, :, waves.qrs_onset])
    leads = leads - level[..., None]

    def between(first: Ints, stop: Ints) -> Floats:
        index = np.arange(last + 1)
        return leads * ((index >= first[:, None]) & (index <= stop[:, None]))[:, None]

    qrs = between(waves.qrs_onset, waves.qrs_end)
    t_wave = between(
        waves.qrs_end + samples(80), np.where(waves.t_end == NOT_FOUND, last, waves.t_end)
    )
    st_at = waves.qrs_end + samples(ST_AFTER_QRS_MS)
    return (
        qrs_onset - p_onset,
        qrs_end - qrs_onset,
        t_end - qrs_onset,
        _axis(qrs.sum(axis=2) * 1000 / DELINEATION_HZ, spec.all_leads),
        np.where((st_at <= last)[:, None], leads[rows, :, st_at.clip(max=last)], np.nan),
        qrs.max(axis=2),
        np.take_along_axis(t_wave, np.abs(t_wave).argmax(axis=2)[..., None], axis=2)[..., 0],
        bounds,
    )


def _axis(areas: Floats, leads: tuple[str, ...]) -> Floats:
    if "I" not in leads or "aVF" not in leads:
        return np.full(len(areas), np.nan)
    # An augmented lead is weaker than a bipolar one.
    left, down = areas[:, leads.index("I")], areas[:, leads.index("aVF")] * 2 / np.sqrt(3)
    degrees = np.degrees(np.arctan2(down, left))
    return np.where(np.hypot(left, down) >= _LEAST_QRS_AREA, degrees, np.nan)
