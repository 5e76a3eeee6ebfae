"""The variational autoencoder: a linear path, with an MLP beside it that corrects it.

It works on whitened coefficients along fixed axes, which `vae_start` chooses.
"""

import copy
import io
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ekgmorph_trainer.predictors import linear_layer

# In a bundle, for fine-tuning. Half precision is enough for a starting point.
STATE_FILE = "autoencoder.npz"
# Unclamped, the variance of an outlying beat overflows.
LOG_VARIANCE_RANGE = (-16.0, 4.0)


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
    """For arrays of any shape, with a Gaussian likelihood."""

    mean: Tensor
    analysis: Tensor  # [axes, size]: values to whitened coefficients
    synthesis: Tensor  # [axes, size]: and back
    log_variance_at_start: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        analysis: Tensor,
        latents: int,
        hidden: Sequence[int],
        noise_sd: float,
    ) -> None:
        super().__init__()
        self.shape, self.latents, self.noise_sd = shape, latents, noise_sd
        self.register_buffer("mean", torch.zeros(math.prod(shape)))
        self.register_buffer("analysis", analysis)
        synthesis = analysis / analysis.square().sum(dim=1, keepdim=True)
        self.register_buffer("synthesis", synthesis, persistent=False)
        self.register_buffer("log_variance_at_start", torch.zeros(latents))
        self.encoder_features = Features(len(analysis), hidden)
        self.to_posterior = nn.Linear(self.encoder_features.width, 2 * latents)
        self.decoder_features = Features(latents, hidden)
        self.to_coefficients = nn.Linear(self.decoder_features.width, len(analysis))

    def posterior(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log-variance, each `[n, latents]`."""
        coefficients = (inputs.flatten(1) - self.mean) @ self.analysis.T
        mean, log_variance = self.to_posterior(self.encoder_features(coefficients)).chunk(2, dim=1)
        return mean, (log_variance + self.log_variance_at_start).clamp(*LOG_VARIANCE_RANGE)

    def reconstruct(self, latents: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The decoded arrays, and the negative log-likelihood of `inputs`, summed."""
        coefficients = self.to_coefficients(self.decoder_features(latents))
        decoded = torch.addmm(self.mean, coefficients, self.synthesis).view_as(inputs)
        return decoded, nn.functional.mse_loss(decoded, inputs, reduction="sum") / (
            2 * self.noise_sd**2
        )

    @torch.no_grad()
    def encoder(self) -> nn.Sequential:
        """The posterior's mean as a plain frozen network, with the whitening multiplied in."""
        analysis, axes = self.analysis.double(), len(self.analysis)

        def on_values(weight: Tensor, bias: Tensor) -> nn.Linear:
            product = weight[:, :axes].double() @ analysis
            offset = bias - product @ self.mean.double()
            return linear_layer(torch.cat([product, weight[:, axes:]], dim=1), offset)

        features, head = copy.deepcopy(self.encoder_features), self.to_posterior
        if len(features.mlp):
            features.mlp[0] = on_values(*features.mlp[0].parameters())
        last = on_values(head.weight[: self.latents], head.bias[: self.latents])
        return nn.Sequential(nn.Flatten(), features, last)

    @torch.no_grad()
    def decoder(self) -> nn.Sequential:
        """A frozen network of features, one linear layer, and a reshape."""
        head, synthesis = self.to_coefficients, self.synthesis.T
        output = linear_layer(synthesis @ head.weight, synthesis @ head.bias + self.mean)
        return nn.Sequential(self.decoder_features, output, nn.Unflatten(1, self.shape))

    def files(self) -> dict[str, bytes]:
        state = {name: tensor.half().numpy() for name, tensor in self.state_dict().items()}
        np.savez(buffer := io.BytesIO(), **state)
        return {STATE_FILE: buffer.getvalue()}
