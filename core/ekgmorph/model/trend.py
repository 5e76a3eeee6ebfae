"""How real beats differ as their score rises."""

import io
from collections.abc import Sequence

import numpy as np

from ekgmorph.arrays import Floats

# Beats with the same score are taken as Gaussian in the latent space, with a mean and a covariance
# that vary with the score. The flow that carries each such Gaussian into the next, with the least
# movement, is affine in the latent.


class Trend:
    """That flow's velocity, for each unit of score, interpolated between `knots`.

    `maps` is `[knots, latents + 1, latents]`: at each knot a matrix, then an offset.
    """

    def __init__(self, knots: Sequence[float], maps: Floats) -> None:
        self._knots = np.array(knots)
        self._matrices, self._offsets = np.ascontiguousarray(maps[:, :-1]), maps[:, -1]

    @classmethod
    def from_file(cls, knots: Sequence[float], content: bytes) -> "Trend":
        return cls(knots, np.load(io.BytesIO(content)))

    def __call__(self, latents: Floats, scores: Floats) -> Floats:
        numbers = np.arange(len(self._knots), dtype=np.float32)
        position = np.interp(scores, self._knots, numbers).astype(np.float32)
        weights = np.maximum(1 - np.abs(position[:, None] - numbers), 0)
        velocity: Floats = weights @ self._offsets
        for knot in np.flatnonzero(weights.any(axis=0)):
            rows = np.flatnonzero(weights[:, knot])
            velocity[rows] += (latents[rows] * weights[rows, knot, None]) @ self._matrices[knot]
        return velocity


def trend_file(outcome: str) -> str:
    return f"{outcome}_trend.npy"
