"""What a bundle records about real beats: their range, and how they differ as a score rises."""

import io
from itertools import pairwise

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.model.manifest import LatentSpace

_RANGE_PERCENTILE = 99.5
_BEATS_PER_LEVEL = 400
_MOST_LEVELS = 7
_LEVEL_PERCENTILES = (3, 99)
_BANDWIDTH = 0.6  # of the spacing between levels
# A level's covariance leans on a round one, as if this many beats had come from that.
_PRIOR_BEATS_PER_LATENT = 0.5
# Latents are heavy-tailed, and a few wild beats would otherwise set the covariance.
_CLIP_PERCENTILE = 98


def describe_latents(latents: Floats, errors: Floats) -> LatentSpace:
    """`errors` are the reconstruction errors of beats held out of the fit."""
    latents = latents.astype(np.float64)
    covariance = np.atleast_2d(np.cov(latents, rowvar=False)).round(6)
    return LatentSpace(
        tuple(latents.mean(axis=0).round(6).tolist()),
        tuple(map(tuple, covariance.tolist())),
        float(np.percentile(np.linalg.norm(latents, axis=1), _RANGE_PERCENTILE)),
        float(np.percentile(errors, _RANGE_PERCENTILE)),
    )


def fit_trend(latents: Floats, scores: Floats) -> tuple[tuple[float, ...], bytes]:
    """The knots and the file of a `Trend`; no knots if the scores don't vary."""
    norms = np.linalg.norm(latents, axis=1, keepdims=True) + 1e-12
    clipped = latents * np.minimum(1, np.percentile(norms, _CLIP_PERCENTILE) / norms)
    count = int(np.clip(len(scores) // _BEATS_PER_LEVEL, 2, _MOST_LEVELS))
    lowest, highest = np.percentile(scores.astype(np.float64), _LEVEL_PERCENTILES)
    levels = np.linspace(lowest, highest, count)
    if not levels[1] > levels[0]:
        return (), b""
    width = _BANDWIDTH * (levels[1] - levels[0])
    gaussians = [_gaussian_near(clipped, scores, level, width) for level in levels]

    knots, maps = [], []
    for (low, low_mean, low_spread), (high, high_mean, high_spread) in pairwise(gaussians):
        # The symmetric A with A C + C A equal to the change in the covariance C.
        variances, axes = np.linalg.eigh((low_spread + high_spread) / 2)
        growth = axes.T @ (high_spread - low_spread) @ axes / (variances[:, None] + variances)
        matrix = axes @ growth @ axes.T
        offset = high_mean - low_mean - matrix @ (low_mean + high_mean) / 2
        knots.append((low + high) / 2)
        maps.append(np.vstack([matrix, offset]) / max(high - low, width / 10))
    buffer = io.BytesIO()
    np.save(buffer, np.array(maps, "<f4"))
    return tuple(knots), buffer.getvalue()


def _gaussian_near(
    latents: Floats, scores: Floats, level: float, width: float
) -> tuple[float, Floats, Floats]:
    """The mean score, mean latent and covariance of the beats that score about `level`."""
    distances = np.square((scores.astype(np.float64) - level) / width)
    weights = np.exp((distances.min() - distances) / 2)
    weights /= weights.sum()
    mean = weights @ latents
    centred = latents - mean
    covariance = (centred.T * weights) @ centred
    size = len(covariance)
    prior = _PRIOR_BEATS_PER_LATENT * size
    leaning = prior / (prior + 1 / np.square(weights).sum())
    round_one = np.eye(size) * (np.trace(covariance) / size / 2 + 1e-9)
    return float(weights @ scores), mean, (1 - leaning) * covariance + leaning * round_one
