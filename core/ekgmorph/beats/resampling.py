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
_LARGEST_SIMPLE_FACTOR = 20
_DECIMATED_AT_ONCE = 64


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
    is_simple = up == 1 and down <= _LARGEST_SIMPLE_FACTOR and np.isfinite(offset).all()
    resampled = (
        _decimate(signal - offset, down) if is_simple else _filter(signal - offset, up, down)
    )
    resampled += offset
    return resampled


def _filter(signal: Floats, up: int, down: int) -> Floats:
    window = _antialias_filter(max(up, down))
    return np.asarray(scipy.signal.resample_poly(signal, up, down, -1, window, "edge"))


def _decimate(signal: Floats, down: int) -> Floats:
    """The same as `_filter`, as matrix products, which take a tenth of the time."""
    matrix, count = _decimating_matrix(down), -(-signal.shape[-1] // down)
    hop, margin = _DECIMATED_AT_ONCE * down, _RESAMPLING_LOBES * down
    after = margin + -signal.shape[-1] % hop
    padded = np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(margin, after)], "edge")
    stretches = sliding_window_view(padded, len(matrix), axis=-1)[..., ::hop, :]
    return (stretches.copy() @ matrix).reshape(*signal.shape[:-1], -1)[..., :count].copy()


@lru_cache(maxsize=8)
def _decimating_matrix(down: int) -> Floats:
    taps = _antialias_filter(down)
    matrix = np.zeros((len(taps) - 1 + _DECIMATED_AT_ONCE * down, _DECIMATED_AT_ONCE), np.float32)
    for column in range(_DECIMATED_AT_ONCE):
        matrix[column * down :, column][: len(taps)] = taps
    return matrix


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
