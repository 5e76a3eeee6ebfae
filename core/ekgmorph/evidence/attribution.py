"""Which samples moved the score: gradient times change, summed along the morph's path."""

import math

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.model.executor import Probe
from ekgmorph.spec import BeatSpec

PARTS = ("P", "QRS", "ST", "T")

_LEAST_PIECES = 16
_ST_SEGMENT_MS = 100
# For a beat whose QRS cannot be found.
_USUAL_QRS_MS = (-50, 50)


def attribute(probe: Probe, frames: Floats, score_change: Floats) -> Floats:
    """`[n, frames, *shape]` to `[n, *shape]`, each morph's values adding up to its change."""
    rows, total = np.arange(len(frames)), np.zeros_like(frames[:, 0], np.float64)
    pieces = math.ceil(_LEAST_PIECES / (frames.shape[1] - 1))
    for frame in range(1, frames.shape[1]):
        so_far = frames[:, frame - 1] - frames[:, 0]
        step = (frames[:, frame] - frames[:, frame - 1]) / pieces
        for piece in range(pieces):
            total += probe(so_far + (piece + 0.5) * step, rows)[1] * step
    # What the midpoint rule misses is shared out in proportion.
    flat = total.reshape(len(total), -1)
    missed = (score_change - flat.sum(axis=1)) / (np.abs(flat).sum(axis=1) + 1e-300)
    flat += np.abs(flat) * missed[:, None]
    return total


def by_part(attribution: Floats, bounds_ms: Floats, spec: BeatSpec) -> Floats:
    """`[n, leads, samples]` summed to `[n, leads, PARTS]`, given the bounds before and after.

    The QRS is the wider of the two, and P is everything before it.
    """
    onset = np.nan_to_num(np.fmin.reduce(bounds_ms[..., 1], axis=1), nan=_USUAL_QRS_MS[0])
    end = np.nan_to_num(np.fmax.reduce(bounds_ms[..., 2], axis=1), nan=_USUAL_QRS_MS[1])
    edges = np.stack([onset, end, end + _ST_SEGMENT_MS], axis=1)
    part = (1000 * spec.times_s[:, None] >= edges[:, None]).sum(axis=2)
    summed: Floats = attribution @ np.eye(len(PARTS))[part]
    return summed
