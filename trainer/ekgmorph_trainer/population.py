"""What a bundle records about real beats: their range, and how they differ as a score rises."""

import io
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.model.manifest import LatentSpace

_RANGE_PERCENTILE = 99.5
_BEATS_PER_LEVEL = 400
_MOST_LEVELS = 7
_LEVEL_PERCENTILES = (3, 99)
_BANDWIDTH = 0.6  # of the spacing between levels
# A level's covariance leans on a round one, as if this many beats had come from that.
_PRIOR_BEATS_PER_LATENT = 0.1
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
    kept = [_near(clipped, scores, levels[0], width)]
    for level in levels[1:]:
        # Where no beat scores, two levels describe the same beats, and would differ only by noise.
        if (gaussian := _near(clipped, scores, level, width)).score - kept[-1].score > width / 2:
            kept.append(gaussian)
    pairs = list(pairwise(kept))
    # Judged from end to end. Between neighbours it drowns in noise, which cancels along a path,
    # and morphs would then vary far less than real beats do.
    real_growth = float(np.sqrt(_beyond_chance(kept[0], kept[-1])[1]))
    np.save(buffer := io.BytesIO(), np.array([_flow(*pair, real_growth) for pair in pairs], "<f4"))
    return tuple((low.score + high.score) / 2 for low, high in pairs), buffer.getvalue()


class _Gaussian(NamedTuple):
    """Of the beats that score about `score`. `weights` and `distances` have one for every beat."""

    score: float
    mean: Floats
    covariance: Floats
    weights: Floats
    distances: Floats  # squared, from the mean


def _near(latents: Floats, scores: Floats, level: float, width: float) -> _Gaussian:
    apart = np.square((scores.astype(np.float64) - level) / width)
    weights = np.exp((apart.min() - apart) / 2)
    weights /= weights.sum()
    centred = latents - (mean := weights @ latents)
    covariance = (centred.T * weights) @ centred
    size = len(covariance)
    prior = _PRIOR_BEATS_PER_LATENT * size
    leaning = prior / (prior + 1 / np.square(weights).sum())
    round_one = np.eye(size) * (np.trace(covariance) / size / 2 + 1e-9)
    covariance += leaning * (round_one - covariance)
    return _Gaussian(
        float(weights @ scores), mean, covariance, weights, np.vecdot(centred, centred)
    )


def _beyond_chance(low: _Gaussian, high: _Gaussian) -> tuple[float, float]:
    """The shares of the squared change in mean, and in covariance, that chance doesn't explain."""
    chance, distances = np.square(high.weights - low.weights), (low.distances + high.distances) / 2

    def share(difference: Floats, by_chance: Floats) -> float:
        return max(0.0, 1 - float(chance @ by_chance / (np.square(difference).sum() + 1e-30)))

    growth = high.covariance - low.covariance
    return share(high.mean - low.mean, distances), share(growth, np.square(distances))


def _flow(low: _Gaussian, high: _Gaussian, real_growth: float) -> Floats:
    """A matrix and an offset, less what chance would explain."""
    shift = (high.mean - low.mean) * _beyond_chance(low, high)[0]
    growth = (high.covariance - low.covariance) * real_growth
    # The symmetric A with A C + C A equal to the growth of the covariance C.
    variances, axes = np.linalg.eigh((low.covariance + high.covariance) / 2)
    matrix = axes @ (axes.T @ growth @ axes / (variances[:, None] + variances)) @ axes.T
    offset = shift - matrix @ (low.mean + high.mean) / 2
    flow: Floats = np.vstack([matrix, offset]) / (high.score - low.score)
    return flow
