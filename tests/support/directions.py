"""The direction fields at single points, as the docs define them, to hold the stepping to."""

import numpy as np


def between_knots(knots, at_knots, scores):
    shares = [np.interp(scores, knots, one) for one in np.eye(len(knots))]
    return np.einsum("kn,nkw->nw", shares, at_knots)


def trend_at(trend, latents, scores):
    return between_knots(trend.knots, trend(latents), scores)


def move_per_score(direction, latents, score, gradient):
    move = direction.metric(latents, gradient)
    if direction.trends:
        trend = between_knots(direction.knots, direction.trends(latents), score)
        shortfall = np.maximum(1 - np.vecdot(trend, gradient), 0.1)
        move = trend + move * (shortfall / np.vecdot(move, gradient))[:, None]
    return move / np.vecdot(move, gradient)[:, None]
