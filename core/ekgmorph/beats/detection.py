"""Finding QRS complexes in several leads at once."""

from functools import lru_cache

import numpy as np
import scipy.ndimage
import scipy.signal
from sleepecg.heartbeats import detect_heartbeats

from ekgmorph.arrays import Floats, Mask

# Detection and alignment run at this rate whatever the model's, so all models see the same beats.
ANALYSIS_HZ = 100.0

_REFRACTORY_S = 0.2
_CENTRING_SD_S = 0.05
_CENTRING_ROUNDS = 4
# Of the typical complex's height. Weaker peaks are P waves, T waves or noise.
_WEAKEST_COMPLEX = 0.25
# A peak this soon after a complex, and this much lower, is its T wave.
_T_WAVE_S = 0.36
_TALLEST_T = 0.35


@lru_cache
def _band_pass(low_hz: float, high_hz: float) -> Floats:
    taps = round(0.4 * ANALYSIS_HZ) | 1
    low_pass = [scipy.signal.firwin(taps, hz, fs=ANALYSIS_HZ) for hz in (high_hz, low_hz)]
    return np.asarray(low_pass[0] - low_pass[1], np.float32)


def qrs_band(signal: Floats) -> Floats:
    """`[leads, samples]` at `ANALYSIS_HZ` without wander, T waves and mains hum."""
    filtered: Floats = scipy.ndimage.convolve1d(signal, _band_pass(5, 30), axis=-1, mode="nearest")
    return filtered


def centre_of_energy(energy: Floats, guesses: Floats) -> Floats:
    """Move each guess, in samples, to the local centre of `energy`.

    Unlike a peak, this doesn't jump between the R and S waves when one grows past the other.
    """
    sd = _CENTRING_SD_S * ANALYSIS_HZ
    near = np.rint(guesses).astype(int)[:, None] + np.arange(-round(4 * sd), round(4 * sd) + 1)
    local = np.where((near >= 0) & (near < len(energy)), energy.take(near, mode="clip"), 0) + 1e-20
    centres = guesses
    for _ in range(_CENTRING_ROUNDS):
        weights = local * np.exp(-0.5 * ((near - centres[:, None]) / sd) ** 2)
        centres = (weights * near).sum(axis=1) / weights.sum(axis=1)
    return centres


def find_complexes(band: Floats) -> Floats:
    """The middle of every QRS complex in `qrs_band`'s output, in fractional samples."""
    energy = np.square(band, dtype=np.float64).sum(axis=0)
    magnitude = np.sqrt(scipy.ndimage.gaussian_filter1d(energy, 0.015 * ANALYSIS_HZ))
    if np.ptp(magnitude) < 1e-6:
        return np.empty(0)
    peaks = detect_heartbeats(_tame_outliers(magnitude), ANALYSIS_HZ)
    if not len(peaks):
        return np.empty(0)
    centres: Floats = np.sort(centre_of_energy(energy, peaks.astype(float)))
    heights = scipy.ndimage.maximum_filter1d(magnitude, 7)[np.rint(centres).astype(int)]
    # The detector insists on a beat every so often, and in a pause settles for anything.
    typical = scipy.ndimage.percentile_filter(heights, 40, size=min(9, len(heights)), mode="mirror")
    keep: Mask = heights >= _WEAKEST_COMPLEX * typical
    keep[1:] &= (np.diff(centres) > _T_WAVE_S * ANALYSIS_HZ) | (
        heights[1:] > _TALLEST_T * heights[:-1]
    )
    for index in np.flatnonzero(np.diff(centres) < _REFRACTORY_S * ANALYSIS_HZ):
        keep[index + int(heights[index] >= heights[index + 1])] = False
    return centres[keep]


def _tame_outliers(magnitude: Floats) -> Floats:
    """Compress what towers over the usual complex: one artefact would blind the detector."""
    tallest_nearby = scipy.ndimage.maximum_filter1d(magnitude, round(2 * ANALYSIS_HZ))
    ceiling = 1.5 * np.percentile(tallest_nearby[tallest_nearby > 0.02 * magnitude.max()], 30)
    tamed: Floats = ceiling * np.tanh(magnitude / ceiling)
    return tamed
