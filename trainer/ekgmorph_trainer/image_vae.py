"""The autoencoder of the paper's MNIST experiment: ReLU layers, and a Bernoulli likelihood."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.predictors import linear_layer
from ekgmorph_trainer.vae import LOG_VARIANCE_RANGE


class ImageVae(nn.Module):
    """For arrays of values from 0 to 1. It has the methods of `Vae`."""

    def __init__(self, shape: tuple[int, ...], settings: VaeConfig) -> None:
        super().__init__()
        self.shape, self.latents = shape, settings.latents
        size, hidden = math.prod(shape), settings.hidden
        self.features = _relu_layers([size, *hidden])
        self.to_posterior = nn.Linear([size, *hidden][-1], 2 * self.latents)
        self.to_logits = _relu_layers([self.latents, *hidden[::-1], size])[:-1]

    def posterior(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.to_posterior(self.features(inputs.flatten(1))).chunk(2, dim=1)
        return mean, log_variance.clamp(*LOG_VARIANCE_RANGE)

    def reconstruct(self, latents: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.to_logits(latents).view_as(inputs)
        misfit = nn.functional.binary_cross_entropy_with_logits(logits, inputs, reduction="sum")
        return logits.sigmoid(), misfit

    def encoder(self) -> nn.Sequential:
        weight, bias = (x[: self.latents].detach().clone() for x in self.to_posterior.parameters())
        return nn.Sequential(nn.Flatten(), self.features, linear_layer(weight, bias))

    def decoder(self) -> nn.Sequential:
        return nn.Sequential(self.to_logits, nn.Sigmoid(), nn.Unflatten(1, self.shape))

    def files(self) -> dict[str, bytes]:
        return {}


def _relu_layers(sizes: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())))
