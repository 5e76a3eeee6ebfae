"""The variational autoencoder: a linear path, with an MLP beside it that corrects it.

It trains in the data's principal axes, starting from probabilistic PCA, which is the exact
optimum of the linear path. That takes a small fraction of the steps of a random start.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.predictors import linear_layer

# Unclamped, the variance of an outlying beat overflows.
_LOG_VARIANCE_RANGE = (-16.0, 4.0)
_AXES_PER_LATENT = 3


class Features(nn.Module):
    """Its input, with an MLP's last hidden layer appended."""

    def __init__(self, size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        pairs = pairwise([size, *hidden])
        self.mlp = nn.Sequential(*(m for a, b in pairs for m in (nn.Linear(a, b), nn.SiLU())))
        self.width = size + (hidden[-1] if hidden else 0)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, self.mlp(inputs)], dim=1) if len(self.mlp) else inputs


class Vae(nn.Module):
    """For arrays of any shape. `sample`, `[n, *shape]`, gives the principal axes."""

    mean: Tensor
    analysis: Tensor  # [axes, size]: values to whitened coefficients
    synthesis: Tensor  # [size, axes]: and back
    log_variance_at_start: Tensor

    def __init__(self, sample: Tensor, settings: VaeConfig) -> None:
        super().__init__()
        self.shape = tuple(sample.shape[1:])
        self.latents = latents = min(settings.latents, math.prod(self.shape))
        noise = settings.noise_sd**2
        mean, variances, axes = _principal_axes(sample.flatten(1), _AXES_PER_LATENT * latents)
        scale = (variances + noise).sqrt()
        self.register_buffer("mean", mean)
        self.register_buffer("analysis", (axes / scale).T.contiguous())
        self.register_buffer("synthesis", axes * scale)

        self.encoder_features = Features(len(scale), settings.hidden)
        self.to_posterior = nn.Linear(self.encoder_features.width, 2 * latents)
        self.decoder_features = Features(latents, settings.hidden)
        self.to_coefficients = nn.Linear(self.decoder_features.width, len(scale))

        signal = (variances[:latents] - noise).clamp(min=0.05 * noise)
        self.register_buffer("log_variance_at_start", torch.log(noise / (signal + noise)))
        with torch.no_grad():
            for layer in (self.to_posterior, self.to_coefficients):
                layer.weight.zero_()
                layer.bias.zero_()
            loading = signal.sqrt() / scale[:latents]
            self.to_coefficients.weight.diagonal()[:latents] = loading
            self.to_posterior.weight.diagonal()[:latents] = (
                loading * scale[:latents] ** 2 / (signal + noise)
            )

    def posterior(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log-variance, each `[n, latents]`."""
        coefficients = (inputs.flatten(1) - self.mean) @ self.analysis.T
        mean, log_variance = self.to_posterior(self.encoder_features(coefficients)).chunk(2, dim=1)
        return mean, (log_variance + self.log_variance_at_start).clamp(*_LOG_VARIANCE_RANGE)

    def decode(self, latents: Tensor) -> Tensor:
        coefficients = self.to_coefficients(self.decoder_features(latents))
        return torch.addmm(self.mean, coefficients, self.synthesis.T).view(-1, *self.shape)

    @torch.no_grad()
    def encoder(self) -> nn.Sequential:
        """The posterior's mean as a plain frozen network."""
        head = self.to_posterior
        return nn.Sequential(
            nn.Flatten(),
            linear_layer(self.analysis, -self.analysis @ self.mean),
            self.encoder_features,
            linear_layer(head.weight[: self.latents].clone(), head.bias[: self.latents].clone()),
        )

    @torch.no_grad()
    def decoder(self) -> nn.Sequential:
        """`decode` as a frozen network of features, one linear layer, and a reshape."""
        head = self.to_coefficients
        output = linear_layer(self.synthesis @ head.weight, self.synthesis @ head.bias + self.mean)
        return nn.Sequential(self.decoder_features, output, nn.Unflatten(1, self.shape))


def _principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    mean = rows.mean(dim=0)
    centred = rows - mean
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(rows))
    return mean, variances.flip(0)[:count].clamp(min=0).float(), axes.flip(1)[:, :count].float()
