"""Which way to move in the latent space, given the score's gradient.

- `gradient` is the paper's direction.
- `riemannian` makes the smallest change in the signal.
- `population` moves as real beats differ when their score rises, and the gradient, weighted by
  their covariance, makes up whatever score that doesn't bring.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.model.networks import Networks
from ekgmorph.model.trend import Trend
from ekgmorph.morph.flow import Slope, norm
from ekgmorph.morph.keeping import Keep

_USUAL_SHARE_OF_RANGE = 0.5
_DAMPING = 1e-3  # of the mean eigenvalue of J'J
_PROBING_LENGTH = 0.02
_CONJUGATE_STEPS = 6


class Direction(NamedTuple):
    """`metric(latents, gradient)` turns a gradient into a move.

    `trends(latents)` is how real beats' latents change for each unit of score, at the `knots`.
    """

    metric: Callable[[Floats, Floats], Floats]
    trends: Callable[[Floats], Floats] | None = None
    knots: Sequence[float] = ()

    def slope(self, latents: Floats, score: Floats, gradient: Floats) -> Slope:
        trends = self.trends(latents) if self.trends else None
        return Slope.of(score, gradient, self.metric(latents, gradient), trends)

    def holding(self, latents: Floats, free: Slope, held: list[Floats], drift: Floats) -> Slope:
        """`free`, with moves that change no held score, and one that restores those.

        `held` are their gradients, and `drift`, `[n, held]`, is how far they have moved.
        """
        gradients = np.stack(held, axis=1)
        moves = np.stack([self.metric(latents, own) for own in held], axis=1)
        gram = (gradients @ moves.swapaxes(1, 2)).astype(np.float64)
        undo = (np.linalg.pinv(np.nan_to_num(gram), 1e-6) @ moves).astype(np.float32)

        def level(moves: Floats) -> Floats:
            return np.asarray(moves - moves @ gradients.swapaxes(1, 2) @ undo)

        trends = None if free.trends is None else level(free.trends)
        slope = Slope.of(free.score, free.gradient, level(free.ascent[:, None])[:, 0], trends)
        return slope._replace(restore=-np.vecmat(drift, undo))


def make_direction(name: str, networks: Networks, outcome: str, keep: Keep) -> Direction:
    if name == "gradient":
        return Direction(lambda _latents, gradient: gradient)
    if name == "riemannian":
        return Direction(_riemannian_metric(networks, keep))
    direction = Direction(lambda _latents, gradient: gradient @ networks.latent_covariance)
    if trend := networks.trends.get(outcome):
        trends = _within_range(trend, networks.manifest.latent.radius)
        return direction._replace(trends=trends, knots=trend.knots)
    return direction


def _within_range(trend: Trend, radius: float) -> Callable[[Floats], Floats]:
    """The trend is fitted to usual beats. It would carry an unusual one far past them all."""
    usual = _USUAL_SHARE_OF_RANGE * radius

    def velocity(latents: Floats) -> Floats:
        if (norms := norm(latents)).max() > usual:
            latents = latents * np.square(usual / np.maximum(norms, usual))[:, None]
        return trend(latents)

    return velocity


def _riemannian_metric(networks: Networks, keep: Keep) -> Callable[[Floats, Floats], Floats]:
    """`(J'J + damping)^-1 gradient` by conjugate gradients, with J the decoder's Jacobian.

    J at the average beat is the preconditioner, and is so near that a few steps are enough.
    """
    decoder, pull_back = networks.graphs["decoder"], networks.graphs["decoder_vjp"]

    def push_forward(latents: Floats, decoded: Floats, vectors: Floats) -> Floats:
        scale = _PROBING_LENGTH / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-20)
        change = decoder(latent=latents + scale * vectors)[0] - decoded
        return keep(change / scale.reshape(-1, *[1] * (change.ndim - 1)))

    mean = np.array([networks.manifest.latent.mean], np.float32)
    identity = np.eye(mean.size, dtype=np.float32)
    jacobian = push_forward(mean, decoder(latent=mean)[0], identity).reshape(mean.size, -1)
    usual = jacobian.astype(np.float64) @ jacobian.T
    damping = float(_DAMPING * np.trace(usual) / mean.size + 1e-12)
    precondition = np.linalg.inv(usual + damping * identity).astype(np.float32)

    def metric(latents: Floats, gradient: Floats) -> Floats:
        (decoded,) = decoder(latent=latents)
        move, left = np.zeros_like(gradient), gradient
        search, previous = np.zeros_like(gradient), np.ones(len(gradient), np.float32)
        for _ in range(_CONJUGATE_STEPS):
            guess = left @ precondition
            size = np.vecdot(left, guess)
            search = guess + search * (size / (previous + 1e-30))[:, None]
            pushed = keep(push_forward(latents, decoded, search))
            effect = pull_back(latent=latents, cotangent=pushed)[0] + damping * search
            length = (size / (np.vecdot(search, effect) + 1e-30))[:, None]
            move, left, previous = move + length * search, left - length * effect, size
        return move

    return metric
