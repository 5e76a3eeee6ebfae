"""Choosing a recording's dominant beats, and lining them up to a fraction of a sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ekgmorph.arrays import Floats, Mask
from ekgmorph.beats.detection import ANALYSIS_HZ, centre_of_energy
from ekgmorph.beats.resampling import windows_at

_HALF_QRS = round(0.1 * ANALYSIS_HZ)
_MAX_LAG = round(0.04 * ANALYSIS_HZ)
_MOST_CANDIDATES = 64
# Likeness is 2ab / (aa + bb): 1 for equal complexes, and lower for another shape or size.
_SAME_SHAPE = 0.85


def align_dominant(band: Floats, centres: Floats, usable: Mask) -> tuple[Floats, Mask]:
    """Refine `centres` against the commonest usable complex, and say which ones have its shape."""
    reach = _HALF_QRS + _MAX_LAG
    wide = windows_at(band, centres - reach, 2 * reach + 1)
    lagged = sliding_window_view(wide, 2 * _HALF_QRS + 1, axis=2).transpose(0, 2, 1, 3)
    lagged = lagged.reshape(len(centres), 2 * _MAX_LAG + 1, -1)

    seed = _most_typical(lagged, centres, usable)
    likeness = _likeness(lagged, lagged[[seed], _MAX_LAG])[..., 0]
    best_lag = likeness.argmax(axis=1)
    like_seed = usable & (likeness.max(axis=1) >= _SAME_SHAPE)
    like_seed[seed] = True
    template = lagged[like_seed, best_lag[like_seed]].mean(axis=0)

    likeness = _likeness(lagged, template[None])[..., 0]
    dominant = like_seed | (likeness.max(axis=1) >= _SAME_SHAPE)
    aligned = centres + _parabolic_peak(likeness) - _MAX_LAG

    # The template sits wherever its seed did; recentre on the average complex.
    half = 2 * _HALF_QRS
    average = windows_at(band, aligned[dominant & usable] - half, 2 * half + 1).mean(axis=0)
    middle = centre_of_energy(np.square(average).sum(axis=0), np.array([float(half)]))[0]
    return np.where(dominant, aligned + middle - half, centres), dominant


def _likeness(lagged: Floats, templates: Floats) -> Floats:
    """`[beats, lags, values]` against `[templates, values]`, as `[beats, lags, templates]`."""
    energies = np.square(lagged).sum(axis=-1)[..., None] + np.square(templates).sum(axis=-1)
    likeness: Floats = 2 * (lagged @ templates.T) / (energies + 1e-20)
    return likeness


def _most_typical(lagged: Floats, centres: Floats, usable: Mask) -> int:
    candidates = np.flatnonzero(usable)
    if len(candidates) > _MOST_CANDIDATES:
        # At random, since an even stride could fall in step with bigeminy.
        candidates = np.random.default_rng(0).choice(candidates, _MOST_CANDIDATES, replace=False)
    likeness = _likeness(lagged[candidates], lagged[candidates, _MAX_LAG]).max(axis=1)
    # Premature beats vote less, so in bigeminy the conducted beats win.
    gaps = np.diff(centres)
    waited = np.concatenate([[np.median(gaps) if len(gaps) else 1.0], gaps])[candidates]
    votes = np.minimum(waited, 1.5 * np.median(waited))
    return int(candidates[np.argmax(votes @ np.where(likeness >= _SAME_SHAPE, likeness, 0))])


def _parabolic_peak(values: Floats) -> Floats:
    """The fractional position of each row's maximum."""
    rows = np.arange(len(values))
    top = values.argmax(axis=1).clip(1, values.shape[1] - 2)
    left, middle, right = (values[rows, top + step] for step in (-1, 0, 1))
    bend = np.minimum(left - 2 * middle + right, -1e-9)
    peak: Floats = top + np.clip(0.5 * (left - right) / bend, -1, 1)
    return peak
