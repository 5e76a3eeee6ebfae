"""Baseline removal through each beat's PR segment.

A high-pass filter would bend the ST segment; a curve through isoelectric points does not.
"""

import numpy as np
import scipy.interpolate

from ekgmorph.arrays import Floats
from ekgmorph.beats.detection import ANALYSIS_HZ
from ekgmorph.beats.resampling import windows_at

# The PR segment lies this far before the middle of a complex, be it narrow or wide.
_EARLIEST_S, _LATEST_S = 0.14, 0.04
_LEVEL_SAMPLES = 3
_EXTRAPOLATED_SAMPLES = 0.8 * ANALYSIS_HZ


def estimate_baseline(signal: Floats, centres: Floats, positions: Floats) -> Floats:
    """The baseline of `[leads, samples]` at `ANALYSIS_HZ`, read at fractional `positions`."""
    earliest = round(_EARLIEST_S * ANALYSIS_HZ)
    length = earliest - round(_LATEST_S * ANALYSIS_HZ) + 1
    before_qrs = windows_at(signal, centres - earliest, length)
    weights = _isoelectric_weights(before_qrs.mean(axis=0))
    levels = before_qrs @ weights
    if len(centres) == 1:
        return np.repeat(levels.T.astype(np.float32), len(positions), axis=1)

    knots = centres - earliest + weights @ np.arange(length)
    # Straight ends: a cubic carried past its last knot can swing anywhere.
    slopes = np.gradient(levels, knots, axis=0)
    inside = positions.clip(knots[0], knots[-1])
    beyond = (positions - inside).clip(-_EXTRAPOLATED_SAMPLES, _EXTRAPOLATED_SAMPLES)[:, None]
    curve = scipy.interpolate.CubicHermiteSpline(knots, levels, slopes)(inside)
    curve += beyond * np.where(beyond < 0, slopes[0], slopes[-1])
    return np.asarray(curve.T, np.float32)


def _isoelectric_weights(before_qrs: Floats) -> Floats:
    """Weights over samples that favour the flattest stretch, and the later of two such."""
    stretches = np.lib.stride_tricks.sliding_window_view(before_qrs, _LEVEL_SAMPLES, axis=1)
    unrest_mv = np.sqrt(stretches.var(axis=2).mean(axis=0)) + 0.002
    # A soft choice, so that a little noise cannot move the level by a jump.
    preference = unrest_mv**-3 * np.geomspace(1, 8, len(unrest_mv))
    weights = np.convolve(preference, np.ones(_LEVEL_SAMPLES))
    return np.asarray(weights / weights.sum())
