"""Accuracy figures, with confidence intervals that respect repeated patients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints

_RESAMPLES = 1000

# Takes a weight for each example: how many times a resample drew its patient.
Statistic = Callable[[Floats], float]


class Estimate(NamedTuple):
    """A figure and its 95% interval; None where the data cannot give one."""

    value: float | None
    low: float | None
    high: float | None


def auc(scores: Floats, labels: Floats) -> Statistic:
    """The chance that a positive outscores a negative, a tie counting half."""
    levels, level = np.unique(scores, return_inverse=True)

    def statistic(weights: Floats) -> float:
        positives = np.bincount(level, weights * labels, len(levels))
        negatives = np.bincount(level, weights * (1 - labels), len(levels))
        wins = positives @ (negatives.cumsum() - negatives / 2)
        return float(wins / (positives.sum() * negatives.sum()))

    return statistic


def mean(values: Floats) -> Statistic:
    return lambda weights: float(weights @ values / weights.sum())


def r_squared(truth: Floats, estimate: Floats) -> Statistic:
    centred = truth.astype(np.float64) - truth.mean()
    error, square, average = mean(np.square(estimate - truth)), mean(centred**2), mean(centred)
    return lambda weights: float(
        1 - np.divide(error(weights), square(weights) - average(weights) ** 2)
    )


def estimate(statistic: Statistic, patients: Ints, resamples: int = _RESAMPLES) -> Estimate:
    """A percentile bootstrap over patients."""
    distinct, patient = np.unique(patients, return_inverse=True)
    rng = np.random.default_rng(0)

    def resample() -> float:
        drawn = np.bincount(
            rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct)
        )
        return statistic(drawn[patient].astype(np.float64))

    with np.errstate(divide="ignore", invalid="ignore"):
        value = statistic(np.ones(len(patients)))
        if not np.isfinite(value):
            return Estimate(None, None, None)
        draws = np.array([resample() for _ in range(resamples)])
    low, high = np.percentile(draws[np.isfinite(draws)], [2.5, 97.5])
    return Estimate(value, float(low), float(high))
