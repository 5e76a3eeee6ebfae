"""Stretches of a recording that hold no EKG: invalid samples, stuck leads, calibration pulses."""

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask

_STUCK_S = 2.0
_PULSE_RISE_S = 0.012
_PULSE_WIDTH_S = (0.06, 1.0)
_PULSE_LEAST_MV = 0.45


def find_gaps(signal: Floats, rate_hz: float) -> Mask:
    """Which samples of `[leads, samples]` are not EKG."""
    gaps = ~np.isfinite(signal)
    unchanged = signal[:, 1:] == signal[:, :-1]
    for lead in np.flatnonzero(unchanged.sum(axis=1) >= _STUCK_S * rate_hz):
        runs = _runs(unchanged[lead])
        for start, stop in runs[runs[:, 1] - runs[:, 0] >= _STUCK_S * rate_hz]:
            gaps[lead, start : stop + 1] = True
    for start, stop in _calibration_pulses(signal, rate_hz):
        gaps[:, start:stop] = True
    return gaps


def bridge_gaps(signal: Floats, gaps: Mask) -> Floats:
    """Straight lines across the gaps, for the filters' sake. No beat is cut from them."""
    if not gaps.any():
        return signal
    bridged = signal.copy()
    for lead, gap in zip(bridged, gaps, strict=True):
        lead[gap] = np.interp(np.flatnonzero(gap), np.flatnonzero(~gap), lead[~gap])
    return bridged


def windows_clear(gaps: Mask, starts: Floats, stops: Floats) -> Mask:
    """Whether each window, in samples, lies inside the recording and touches no gap."""
    samples = gaps.shape[1]
    gaps_before = np.concatenate([[0], np.cumsum(gaps.any(axis=0))])
    first = np.floor(starts).astype(int).clip(0, samples)
    last = (np.ceil(stops).astype(int) + 1).clip(0, samples)
    clear: Mask = (starts >= 0) & (stops <= samples - 1) & (gaps_before[last] == gaps_before[first])
    return clear


def _runs(mask: Mask) -> Ints:
    """`[runs, 2]`: the start and stop of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _calibration_pulses(signal: Floats, rate_hz: float) -> list[tuple[int, int]]:
    """Square pulses: every lead steps up together, holds level, then drops."""
    edge = max(2, round(_PULSE_RISE_S * rate_hz))
    shortest, longest = (round(seconds * rate_hz) for seconds in _PULSE_WIDTH_S)
    with np.errstate(invalid="ignore"):
        steps = signal[:, edge:] - signal[:, :-edge]
    pulses = []
    for start, risen in _runs(steps.min(axis=0) > _PULSE_LEAST_MV):
        plateau = signal[:, risen + edge : risen + shortest]
        if plateau.size and np.ptp(plateau, axis=1).max() < 0.3 * _PULSE_LEAST_MV:
            falls = np.flatnonzero(steps[:, risen : risen + longest].max(axis=0) < -_PULSE_LEAST_MV)
            if len(falls):
                pulses.append((max(0, start - edge), risen + falls[0] + 3 * edge))
    return pulses
