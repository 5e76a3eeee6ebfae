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
        self._knots, self._numbers = np.array(knots), np.arange(len(knots))
        # From each knot: its map, and beside it the change up to the next knot's.
        self._spans = np.concatenate([maps, np.diff(maps, axis=0, append=maps[-1:])], axis=2)

    @classmethod
    def from_file(cls, knots: Sequence[float], content: bytes) -> "Trend":
        return cls(knots, np.load(io.BytesIO(content)))

    def __call__(self, latents: Floats, scores: Floats) -> Floats:
        count, width = latents.shape
        share, knot = np.modf(np.fmax(np.interp(scores, self._knots, self._numbers), 0))
        # In order of knot, so that each matrix multiplies one stretch of rows.
        order = knot.argsort(kind="stable")
        ends = knot[order].searchsorted(self._numbers, "right").tolist()
        points = np.ones((count, width + 1), np.float32)
        points[:, :-1] = latents.take(order, axis=0)
        both = np.empty((count, 2 * width), np.float32)
        for span, first, end in zip(self._spans, [0, *ends], ends, strict=False):
            if end > first:
                np.matmul(points[first:end], span, out=both[first:end])
        velocity: Floats = both[:, width:] * share.astype(np.float32)[order, None]
        velocity += both[:, :width]
        return velocity.take(order.argsort(), axis=0)


def trend_file(outcome: str) -> str:
    return f"{outcome}_trend.npy"
