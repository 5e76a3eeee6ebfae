"""Fitting the DR-VAE of Miller, Obermeyer, Cunningham and Mullainathan (ICML 2019).

    loss(x) = -ELBO(x) + beta * sum over outcomes of (m(x) - m(g(z)))^2 / variance of m

Departures from the paper: several outcomes share one model, each term is divided by its score's
variance, and beta is per example. The authors' code sums the penalty over a batch of 1,024, so
their beta times 1,024 is comparable with ours.
"""

import math

import torch
from torch import Tensor, nn

from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.loop import Stage, apply, optimise
from ekgmorph_trainer.vae import Vae


def fit_vae(predictor: nn.Module, splits: Splits, settings: VaeConfig, stage: Stage) -> Vae:
    """`predictor` is frozen and gives raw scores. With beta 0 this is the plain VAE."""
    torch.manual_seed(stage.seed)
    vae = Vae(torch.from_numpy(splits.train.sampled(stage.seed).whole()), settings)

    def scored(examples: Examples) -> Examples:
        return examples.with_labels(apply(predictor, examples, stage.device))

    train, validation = scored(splits.train), scored(splits.validation)
    precision = torch.as_tensor(1 / (train.labels.var(axis=0) + 1e-12), device=stage.device)
    size = math.prod(train.shape)

    def loss(inputs: Tensor, scores: Tensor) -> Tensor:
        mean, log_variance = vae.posterior(inputs)
        noise = torch.randn_like(mean) * (log_variance / 2).exp() if vae.training else 0
        decoded = vae.decode(mean + noise)
        total = (decoded - inputs).square().sum() / (2 * settings.noise_sd**2)
        total = total + (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        if settings.beta:
            total = (
                total + settings.beta * ((predictor(decoded) - scores).square() @ precision).sum()
            )
        return total / (len(inputs) * size)

    optimise(vae, loss, train, validation, settings, stage)
    return vae.cpu()
