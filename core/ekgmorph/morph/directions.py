"""Which way to move in the latent space, given the score's gradient.

- `gradient` is the paper's direction.
- `riemannian` makes the smallest change in the signal.
- `population` moves as real beats differ when their score rises, and the gradient, weighted by
  their covariance, makes up whatever score that doesn't bring.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.model.networks import Networks
from ekgmorph.model.trend import Trend
from ekgmorph.morph.keeping import Keep

# However much the population's trend brings, the gradient still adds this share of the score.
_LEAST_GRADIENT_SHARE = 0.1
_USUAL_SHARE_OF_RANGE = 0.5
_DAMPING = 1e-3  # of the mean eigenvalue of J'J
_PROBING_LENGTH = 0.02
_CONJUGATE_STEPS = 6


class Direction(NamedTuple):
    """`metric(latents, gradient)` turns a gradient into a move.

    `trend(latents, scores)` is how real beats' latents change for each unit of score.
    """

    metric: Callable[[Floats, Floats], Floats]
    trend: Callable[[Floats, Floats], Floats] | None = None

    def ascent(
        self, latents: Floats, score: Floats, gradient: Floats, held: list[Floats], drift: Floats
    ) -> tuple[Floats, Floats | None]:
        """A move that raises the score but no held score, and one that restores those.

        `held` are their gradients, and `drift`, `[n, held]`, is how far they have moved.
        """
        move = self.metric(latents, gradient)
        trend = self.trend(latents, score) if self.trend else None
        restore = None
        if held:
            gradients = np.stack(held, axis=1)
            moves = np.stack([self.metric(latents, own) for own in held], axis=1)
            gram = (gradients @ moves.swapaxes(1, 2)).astype(np.float64)
            undo = (np.linalg.pinv(np.nan_to_num(gram), 1e-6) @ moves).astype(np.float32)
            move = move - np.vecmat(np.matvec(gradients, move), undo)
            if trend is not None:
                trend = trend - np.vecmat(np.matvec(gradients, trend), undo)
            restore = -np.vecmat(drift, undo)
        if trend is not None:
            shortfall = np.maximum(1 - np.vecdot(trend, gradient), _LEAST_GRADIENT_SHARE)
            trend *= (np.vecdot(move, gradient) / shortfall)[:, None]
            trend += move
            move = trend
        return move, restore


def make_direction(name: str, networks: Networks, outcome: str, keep: Keep) -> Direction:
    if name == "gradient":
        return Direction(lambda _latents, gradient: gradient)
    if name == "riemannian":
        return Direction(_riemannian_metric(networks, keep))
    trend = networks.trends.get(outcome)
    return Direction(
        lambda _latents, gradient: gradient @ networks.latent_covariance,
        trend and _within_range(trend, networks.manifest.latent.radius),
    )


def _within_range(trend: Trend, radius: float) -> Callable[[Floats, Floats], Floats]:
    """The trend is fitted to usual beats. It would carry an unusual one far past them all."""
    usual = _USUAL_SHARE_OF_RANGE * radius

    def velocity(latents: Floats, scores: Floats) -> Floats:
        norms = np.sqrt(np.vecdot(latents, latents))
        if norms.max() > usual:
            latents = latents * np.square(usual / np.maximum(norms, usual))[:, None]
        return trend(latents, scores)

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
