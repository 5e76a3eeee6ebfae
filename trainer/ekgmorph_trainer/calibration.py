"""Calibration and reference scores, from patients held out of the fit."""

import numpy as np
import scipy.optimize
import scipy.special

from ekgmorph.arrays import Floats
from ekgmorph.model.manifest import Kind, Reference

# Keeps a useless predictor's sign, and so its gradient's, from flipping by chance.
_LEAST_SLOPE = 0.05


def calibrate(kind: Kind, scores: Floats, labels: Floats) -> tuple[float, float]:
    """The slope and offset that turn raw scores into logits, or into the outcome's unit."""
    known = ~np.isnan(labels)
    scores, labels = scores[known].astype(np.float64), labels[known].astype(np.float64)
    if kind == "numeric":
        slope = np.cov(scores, labels)[0, 1] / (scores.var(ddof=1) + 1e-12)
        slope = max(slope, _LEAST_SLOPE * labels.std())
        return float(slope), float(labels.mean() - slope * scores.mean())

    # Platt's softened targets keep the slope finite when the classes separate.
    positives, negatives = labels.sum(), (1 - labels).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * scores + line[1]
        error = scipy.special.expit(logits) - targets
        loss = np.sum(np.logaddexp(0, logits) - targets * logits)
        return loss, np.array([error @ scores, error.sum()])

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, offset = scipy.optimize.minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return float(slope), float(offset)


def describe_scores(kind: Kind, scores: Floats, labels: Floats | None) -> Reference:
    """Without both kinds of label, each beat counts as positive by its own probability."""
    percentiles = np.percentile(scores.astype(np.float64), np.arange(101))
    if kind == "binary" and labels is not None and {0, 1} <= set(labels.tolist()):
        low, high = np.median(scores[labels == 0]), np.median(scores[labels == 1])
    elif kind == "binary":
        chances = (scipy.special.expit(sign * scores.astype(np.float64)) for sign in (-1, 1))
        low, high = (np.quantile(scores, 0.5, method="inverted_cdf", weights=w) for w in chances)
    else:
        low, high = percentiles[15], percentiles[85]
    return Reference(
        len(scores), float(scores.std()), float(low), float(high), tuple(percentiles.tolist())
    )
