"""How far the latent moves while the score goes from one value to another.

The trend changes quickly with the score, and costs little. The gradient costs a pass through the
networks, and changes slowly. So what depends on the latent is taken as linear between two points,
and what depends on the score is integrated finely.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask

# However much the population's trend brings, the gradient still adds this share of the score.
_LEAST_GRADIENT_SHARE = 0.1
# The middles of equal parts, since the trend has a kink at each knot.
_PARTS = 6
_NODES = (np.arange(_PARTS, dtype=np.float32)[:, None] + 0.5) / _PARTS
_WEIGHTS = np.full_like(_NODES, 1 / _PARTS)
# The ascent is extrapolated until it is this share away from the older one. On a ridge, where it
# swings from side to side, that is not at all.
_MOST_CHANGE = 0.6
_LEAST_STEEPNESS = 0.4  # of the newer slope's


class Slope(NamedTuple):
    """At each of `n` latent points: the score, its gradient, and the ways to raise it.

    If other scores are held, `adrift` is the worst one's drift in tolerances, and the move
    `restore` would undo it.
    """

    score: Floats
    gradient: Floats
    ascent: Floats  # the move that gains one unit of score, or 0 if there is none
    trends: Floats | None = None  # [n, knots, latents], also for one unit of score
    gains: Floats | None = None  # [n, knots]: what each of those does gain
    adrift: Floats | None = None
    restore: Floats | None = None

    @classmethod
    def of(
        cls, score: Floats, gradient: Floats, ascent: Floats, trends: Floats | None = None
    ) -> "Slope":
        """`ascent` may have any length."""
        gain = np.vecdot(ascent, gradient)
        ascent = ascent * ((gain > 1e-30) / (np.abs(gain) + 1e-37))[:, None]
        gains = None if trends is None else np.matvec(trends, gradient)
        return cls(score, gradient, ascent, trends, gains)

    def where(self, mask: Mask, other: "Slope") -> "Slope":
        """With `other`'s rows where `mask` is set."""
        return Slope._make(
            own if own is None else np.where(mask, theirs.T, own.T).T  # type: ignore[union-attr]
            for own, theirs in zip(self, other, strict=True)
        )

    def take(self, rows: Ints) -> "Slope":
        return Slope._make([own if own is None else own.take(rows, axis=0) for own in self])


class Flow:
    """The paths near two slopes of each morph. `least_gap` is a negligible change of score."""

    def __init__(self, knots: Sequence[float], older: Slope, newer: Slope, least_gap: float):
        self._knots, self._older, self._newer = knots, older, newer
        self._numbers = np.arange(len(knots), dtype=np.float32)
        self._gap = newer.score - older.score
        # Dividing by the gap, softened: over a tiny step any change is only rounding.
        self._per_score = self._gap / (self._gap * self._gap + least_gap**2)
        size = norm(newer.ascent)
        shrinkage = size / (norm(older.ascent) + 1e-30)
        self._change = newer.ascent - older.ascent * shrinkage[:, None]
        self._steepening = 1 - shrinkage * shrinkage
        self.is_flat: Mask = ~(size > 0)
        self._furthest = np.fmax(_MOST_CHANGE * size / (norm(self._change) + 1e-30) - 1, 0)

    def behind(self) -> Floats:
        """The move from the older slope's score to the newer one's."""
        return self._move(
            self._older.score, self._gap, (_NODES - 1) * (self._gap * self._per_score)
        )

    def ahead(self, span: Floats) -> Floats:
        """The move that adds `span` to the newer slope's score."""
        beyond = np.maximum(_NODES * (span * self._per_score), -1)
        return self._move(self._newer.score, span, np.minimum(beyond, self._furthest))

    def _move(self, start: Floats, span: Floats, beyond: Floats) -> Floats:
        """`beyond`, `[nodes, n]`, is how far each node lies past the newer slope, in gaps."""
        older, newer, weights = self._older, self._newer, span * _WEIGHTS
        if older.trends is None or newer.trends is None:
            return self._ascend(weights, beyond)
        position = np.interp(start + span * _NODES, self._knots, self._numbers).astype(np.float32)
        shares = np.maximum(1 - np.abs(position - self._numbers[:, None, None]), 0)
        first, last = np.einsum("kqn,snk->sqn", shares, np.array([older.gains, newer.gains]))
        gain = last + beyond * (last - first)
        shortfall = np.maximum(1 - gain, _LEAST_GRADIENT_SHARE)
        weights /= gain + shortfall

        def along(trends: Floats, own_weights: Floats) -> Floats:
            at_knots = np.einsum("kqn,qn->nk", shares, own_weights, order="C")
            return np.asarray(np.vecmat(at_knots, trends))

        move = self._ascend(weights * shortfall, beyond)
        move += along(newer.trends, weights * (1 + beyond))
        if older is not newer:
            move -= along(older.trends, weights * beyond)
        return move

    def _ascend(self, weights: Floats, beyond: Floats) -> Floats:
        """Its heading is linear in the score. So is its steepness squared, as on a parabola."""
        if self._older is self._newer:
            return np.asarray(self._newer.ascent * np.add.reduce(weights)[:, None])
        weights = weights / np.sqrt(np.maximum(1 + beyond * self._steepening, _LEAST_STEEPNESS**2))
        move: Floats = self._newer.ascent * np.add.reduce(weights)[:, None]
        move += self._change * np.add.reduce(weights * beyond)[:, None]
        return move


def norm(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors))
    return norms
