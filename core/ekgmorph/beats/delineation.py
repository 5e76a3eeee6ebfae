"""Where a beat's waves start and end, from the speed of the signal across all its leads.

A wave lasts as long as that speed stays above a share of its own peak. The shares were chosen on
LUDB's odd-numbered records, against the median over leads of its cardiologists' marks.
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from ekgmorph.arrays import Floats, Ints, Mask

DELINEATION_HZ = 500
NOT_FOUND = -1

# Speeds are in mV/s, as the root mean square over leads.
_SLOWEST_QRS = 6.0
_SLOWEST_P = 0.9
_LOWEST_T_MV = 0.03
_LONGEST_QRS_MS = 260


class Waves(NamedTuple):
    """Sample indices, `[n]` each, or `NOT_FOUND`."""

    p_onset: Ints
    qrs_onset: Ints
    qrs_end: Ints
    t_end: Ints


def samples(milliseconds: float) -> int:
    return round(milliseconds * DELINEATION_HZ / 1000)


def delineate(beats: Floats, anchor: int) -> Waves:
    """Of `[n, leads, samples]` at `DELINEATION_HZ`, whose QRS is centred on sample `anchor`."""
    onset, end = _qrs(beats, anchor)
    has_qrs = (onset >= 0) & (end >= 0) & (end - onset <= samples(_LONGEST_QRS_MS))
    found = (_p_onset(beats, onset), onset, end, _t_end(beats, onset, end))
    return Waves(*(np.where(has_qrs, index, NOT_FOUND) for index in found))


def _qrs(beats: Floats, anchor: int) -> tuple[Ints, Ints]:
    speed = _speed(beats, 6)
    middle = np.full(len(beats), anchor)
    peak, top = _highest(speed, middle - samples(60), middle + samples(60))
    # A wide complex runs into a steep ST segment, which must not count as more of it.
    repolarising = speed[:, min(anchor + samples(80), speed.shape[1] - 1) : anchor + samples(260)]
    onset = _first_below(speed, 0.05 * top + 2, peak, -1)
    slowest = 0.03 * top + 1.5 + np.median(repolarising, axis=1) / 2
    end = _first_below(_bridged(speed, 18), slowest, peak, 1)
    return np.where(top >= _SLOWEST_QRS, onset, NOT_FOUND), end


def _p_onset(beats: Floats, qrs_onset: Ints) -> Ints:
    speed = _speed(_held(beats, np.zeros_like(qrs_onset), qrs_onset - samples(8)), 12)
    peak, top = _highest(speed, qrs_onset - samples(230), qrs_onset - samples(50))
    onset = _first_below(_bridged(speed, 34), 0.4 * top, peak, -1)
    # Near the window's edge the filter slows every signal, so a wave only seems to start there.
    return np.where((top >= _SLOWEST_P) & (onset > samples(12)), onset, NOT_FOUND)


def _t_end(beats: Floats, qrs_onset: Ints, qrs_end: Ints) -> Ints:
    last = np.full(len(beats), beats.shape[2] - 1)
    after_qrs = _held(beats, qrs_end, last)
    level = beats[np.arange(len(beats)), :, qrs_onset][..., None]
    height = _across_leads(_smoothed(after_qrs, 14, order=0) - level)
    peak, tallest = _highest(height, qrs_end + samples(70), last - samples(80))
    speed = _speed(after_qrs, 14)
    descent, top = _highest(speed, peak, peak + samples(100))
    end = _first_below(speed, 0.35 * top, descent, 1)
    return np.where((tallest >= _LOWEST_T_MV) & (end < last - samples(12)), end, NOT_FOUND)


def _held(beats: Floats, first: Ints, last: Ints) -> Floats:
    """Level before `first` and after `last`, so that smoothing can't smear the QRS in."""
    index = np.arange(beats.shape[2]).clip(first[:, None], last[:, None]).clip(min=0)
    return np.take_along_axis(beats, index[:, None], axis=2)


def _smoothed(beats: Floats, sd_ms: float, order: int) -> Floats:
    smooth: Floats = scipy.ndimage.gaussian_filter1d(
        beats, samples(sd_ms), order=order, mode="nearest"
    )
    return smooth


def _speed(beats: Floats, sd_ms: float) -> Floats:
    return DELINEATION_HZ * _across_leads(_smoothed(beats, sd_ms, order=1))


def _across_leads(beats: Floats) -> Floats:
    size: Floats = np.sqrt(np.square(beats).mean(axis=1))
    return size


def _bridged(speed: Floats, gap_ms: float) -> Floats:
    """Without its brief dips, as at a wave's peak, where every lead may turn at once."""
    bridged: Floats = scipy.ndimage.grey_closing(speed, size=(1, samples(gap_ms) | 1))
    return bridged


def _highest(values: Floats, after: Ints, before: Ints) -> tuple[Ints, Floats]:
    index = np.arange(values.shape[1])
    within = np.where((index > after[:, None]) & (index < before[:, None]), values, 0)
    return within.argmax(axis=1), within.max(axis=1)


def _first_below(values: Floats, threshold: Floats, start: Ints, step: int) -> Ints:
    distance = (np.arange(values.shape[1]) - start[:, None]) * step
    below: Mask = (values < threshold[:, None]) & (distance > 0)
    nearest = np.where(below, distance, values.shape[1]).argmin(axis=1)
    return np.where(below.any(axis=1), nearest, NOT_FOUND)
