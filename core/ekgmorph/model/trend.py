"""How real beats differ as their score rises."""

import io
from collections.abc import Sequence

import numpy as np

from ekgmorph.arrays import Floats

# Beats with the same score are taken as Gaussian in the latent space, with a mean and a covariance
# that vary with the score. The flow that carries each such Gaussian into the next, with the least
# movement, is affine in the latent.


class Trend:
    """That flow's velocity, for each unit of score, at each of `knots`. Between them it is linear.

    `maps` is `[knots, latents + 1, latents]`: at each knot a matrix, then an offset.
    """

    def __init__(self, knots: Sequence[float], maps: Floats) -> None:
        self.knots = knots
        self._maps = np.concatenate(list(maps), axis=1)

    @classmethod
    def from_file(cls, knots: Sequence[float], content: bytes) -> "Trend":
        return cls(knots, np.load(io.BytesIO(content)))

    def __call__(self, latents: Floats) -> Floats:
        """`[n, knots, latents]`."""
        count, width = latents.shape
        points = np.ones((count, width + 1), np.float32)
        points[:, :-1] = latents
        velocities: Floats = points @ self._maps
        return velocities.reshape(count, -1, width)


def trend_file(outcome: str) -> str:
    return f"{outcome}_trend.npy"
