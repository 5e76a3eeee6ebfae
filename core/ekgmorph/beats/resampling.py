"""Band-limited changes of rate, and reading a signal between its samples."""

from fractions import Fraction
from functools import lru_cache

import numpy as np
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from ekgmorph.arrays import Floats

_RESAMPLING_LOBES = 24
_SHIFT_LOBES = 8
# As a share of the Nyquist rate, at which a fractional shift is ambiguous and aliasing starts.
_CUTOFF = 0.9


@lru_cache(maxsize=32)
def _antialias_filter(factor: int) -> Floats:
    taps = 2 * _RESAMPLING_LOBES * factor + 1
    return np.asarray(scipy.signal.firwin(taps, _CUTOFF / factor, window=("kaiser", 7)), np.float32)


def _ratio(from_hz: float, to_hz: float) -> Fraction:
    return Fraction(to_hz / from_hz).limit_denominator(max(2000, round(from_hz / to_hz)))


def resampled_rate(from_hz: float, to_hz: float) -> float:
    """The rate that `resample` really gives. From an odd one it can be 0.03% off."""
    return from_hz * _ratio(from_hz, to_hz)


def resample(signal: Floats, from_hz: float, to_hz: float) -> Floats:
    """`[..., samples]` at another rate. Sample 0 keeps its time."""
    ratio = _ratio(from_hz, to_hz)
    if ratio == 1:
        return signal
    up, down = ratio.as_integer_ratio()
    # The filter's phases differ slightly in gain, which would turn an electrode offset into ripple.
    offset = signal.mean(axis=-1, keepdims=True)
    resampled: Floats = scipy.signal.resample_poly(
        signal - offset, up, down, axis=-1, window=_antialias_filter(max(up, down)), padtype="edge"
    )
    resampled += offset
    return resampled


def windows_at(signal: Floats, starts: Floats, length: int) -> Floats:
    """Cut `[leads, samples]` at fractional `starts` into `[starts, leads, length]`.

    Windows that overhang the signal repeat its first or last sample.
    """
    whole = np.floor(starts).astype(int)
    taps = np.arange(1 - _SHIFT_LOBES, _SHIFT_LOBES + 1)
    distance = taps - (starts - whole)[:, None]
    kernel = np.sinc(_CUTOFF * distance) * np.cos(np.pi * distance / (2 * _SHIFT_LOBES)) ** 2
    kernel /= kernel.sum(axis=1, keepdims=True)
    reach = whole[:, None] + np.arange(taps[0], length + taps[-1])
    spans = sliding_window_view(signal.take(reach, axis=1, mode="clip"), length, axis=2)
    cut: Floats = np.einsum("lbts,bt->bls", spans, kernel.astype(signal.dtype))
    return cut
