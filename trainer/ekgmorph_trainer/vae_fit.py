"""Fitting the DR-VAE of Miller, Obermeyer, Cunningham and Mullainathan (ICML 2019).

    loss(x) = -ELBO(x) + beta * sum over outcomes of (m(x) - m(g(z)))^2 / variance of m

Departures from the paper: several outcomes share one model, each term is divided by its score's
variance, and beta is per example. The authors' code sums the penalty over a batch of 1,024, so
their beta times 1,024 times the score's variance is ours.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ekgmorph.arrays import Floats
from ekgmorph.evaluation.metrics import r_squared
from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.examples import Examples
from ekgmorph_trainer.image_vae import ImageVae
from ekgmorph_trainer.loop import Stage, optimise
from ekgmorph_trainer.vae import Vae
from ekgmorph_trainer.vae_start import start_vae

_BETAS = (0.0, 1.0, 10.0, 100.0, 1e3, 1e4, 1e5)
_WATCHED_BATCHES = 8
_BATCH = 256

log = logging.getLogger(__name__)

Autoencoder = Vae | ImageVae


@dataclass(frozen=True)
class Critic:
    """The frozen predictors `m`, and examples whose labels are their scores, then any strips.

    `score(changed, original, strips)` is `[n, outcomes]`, and differentiable in `changed`.
    """

    score: Callable[[Tensor, Tensor, Tensor], Tensor]
    outcomes: int
    train: Examples
    validation: Examples

    def scores(self, examples: Examples) -> Floats:
        return np.asarray(examples.labels[:, : self.outcomes])


class Attempt(NamedTuple):
    """On the validation examples: the least R2 of a score after reconstruction, and the error."""

    beta: float
    score_kept: float
    mean_absolute_error: float


def fit_vae(
    critic: Critic,
    settings: VaeConfig,
    stage_for: Callable[[float], Stage],
    saved: bytes | None = None,
) -> tuple[Autoencoder, list[Attempt]]:
    """With beta 0 this is the plain VAE. The attempts end with the one that is returned.

    With beta "auto", it is the smallest that keeps `least_r2`, to within a factor of about 3.
    """
    tried: dict[Attempt, Autoencoder] = {}

    def is_enough(beta: float) -> bool:
        vae = _fit_one(critic, settings, beta, stage := stage_for(beta), saved)
        tried[attempt := _assess(vae, critic, beta, stage.device)] = vae.cpu()
        return attempt.score_kept >= settings.least_r2

    if settings.beta != "auto":
        is_enough(settings.beta)
    elif (found := next(filter(is_enough, _BETAS), None)) is None:
        log.warning("no beta keeps an R2 of %g; add latents or epochs", settings.least_r2)
    elif found > _BETAS[1]:
        is_enough(found * 0.3)
    chosen = max(tried, key=lambda own: (min(own.score_kept, settings.least_r2), -own.beta))
    return tried[chosen], sorted(tried, key=lambda own: own is chosen)


def _fit_one(
    critic: Critic, settings: VaeConfig, beta: float, stage: Stage, saved: bytes | None
) -> Autoencoder:
    torch.manual_seed(stage.seed)
    train, count = critic.train, critic.outcomes
    precision = torch.as_tensor(1 / (critic.scores(train).var(axis=0) + 1e-12), device=stage.device)
    if settings.likelihood == "bernoulli":
        vae: Autoencoder = ImageVae(train.shape, settings)
    else:
        sample = torch.from_numpy(train.sampled(stage.seed).whole())
        penalty = (
            _linear_penalty(critic, beta * precision, stage) if beta else sample.flatten(1)[:0]
        )
        vae = start_vae(sample, penalty, settings, saved)

    def loss(inputs: Tensor, labels: Tensor) -> Tensor:
        mean, log_variance = vae.posterior(inputs)
        noise = torch.randn_like(mean) * (log_variance / 2).exp() if vae.training else 0
        decoded, total = vae.reconstruct(mean + noise, inputs)
        total = total + (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        if beta:
            missed = critic.score(decoded, inputs, labels[:, count:]) - labels[:, :count]
            total = total + beta * (missed.square() @ precision).sum()
        return total / (len(inputs) * math.prod(train.shape))

    optimise(vae, loss, train, critic.validation, settings, stage)
    return vae


def _linear_penalty(critic: Critic, weights: Tensor, stage: Stage) -> Tensor:
    """Each score's gradient at some examples, scaled as `start_vae` takes them."""
    size, rows = min(_BATCH, len(critic.train)), []
    batches = critic.train.shuffled(size, np.random.default_rng(0), stage.device)
    for inputs, labels in islice(batches, _WATCHED_BATCHES):
        changed = inputs.clone().requires_grad_()
        scores = critic.score(changed, inputs, labels[:, critic.outcomes :])
        for score in scores.sum(dim=0) * weights.sqrt():
            rows.append(torch.autograd.grad(score, changed, retain_graph=True)[0].flatten(1).cpu())
    return torch.cat(rows) * math.sqrt(2 * critic.outcomes / (size * len(rows)))


@torch.no_grad()
def _assess(vae: Autoencoder, critic: Critic, beta: float, device: torch.device) -> Attempt:
    rescored, errors = [], []
    for inputs, labels in critic.validation.in_order(_BATCH, device):
        decoded, _ = vae.reconstruct(vae.posterior(inputs)[0], inputs)
        rescored.append(critic.score(decoded, inputs, labels[:, critic.outcomes :]).cpu())
        errors.append((decoded - inputs).abs().flatten(1).mean(dim=1))
    pairs = zip(critic.scores(critic.validation).T, torch.cat(rescored).numpy().T, strict=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        kept = min(r_squared(*pair)(np.ones(len(critic.validation))) for pair in pairs)
    return Attempt(beta, kept if math.isfinite(kept) else 0.0, float(torch.cat(errors).mean()))
