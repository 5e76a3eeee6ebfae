"""Predictor networks. One network scores every outcome, so rare labels borrow from common ones.

Activations are smooth, because a morph follows the gradient and ReLU's would jump.
"""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from ekgmorph_trainer.config import Architecture, PredictorConfig

# The first convolution strides down to about this many positions, whatever the sampling rate.
_STEM_POSITIONS = 40
_POOLED_POSITIONS = 10
_HEAD_WIDTH = 128
_DROPOUT = 0.1


class Standardise(nn.Module):
    """Scales each value by its own spread, so that the quiet ST segment weighs like the QRS."""

    mean: Tensor
    gain: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        spread = sample.std(dim=0)
        self.register_buffer("mean", sample.mean(dim=0))
        self.register_buffer("gain", 1 / (spread + 0.25 * spread.mean() + 1e-12))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.gain


class Residual(nn.Module):
    def __init__(self, branch: nn.Sequential) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, inputs: Tensor) -> Tensor:
        summed: Tensor = inputs + self.branch(inputs)
        return summed


class AsRow(nn.Module):
    """`[n, ..., samples]` as `[n, channels, 1, samples]`: runtimes tune 2-D convolution best."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.reshape(inputs.shape[0], -1, 1, inputs.shape[-1])


class Pool(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.mean(dim=(2, 3))


def build_predictor(
    architecture: Architecture, sample: Tensor, outputs: int, settings: PredictorConfig
) -> nn.Sequential:
    """Maps `[n, *shape]` to `[n, outputs]`, ending in a linear layer. `sample` sets its scale."""
    shape = tuple(sample.shape[1:])
    if architecture == "mlp":
        layers, width = _mlp_layers(math.prod(shape), settings.mlp_hidden)
    else:
        layers, width = _conv_layers(shape, settings.conv_channels)
    return nn.Sequential(Standardise(sample), *layers, nn.Linear(width, outputs))


def _mlp_layers(size: int, hidden: Sequence[int]) -> tuple[list[nn.Module], int]:
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in pairwise([size, *hidden]):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.SiLU(), nn.Dropout(_DROPOUT)]
    return layers, hidden[-1]


def _conv_layers(shape: tuple[int, ...], width: int) -> tuple[list[nn.Module], int]:
    def convolve(before: int, after: int, kernel: int, stride: int) -> list[nn.Module]:
        padding = (kernel - stride) // 2
        convolution = nn.Conv2d(before, after, (1, kernel), (1, stride), (0, padding), bias=False)
        return [convolution, nn.BatchNorm2d(after), nn.SiLU()]

    stride = max(1, shape[-1] // _STEM_POSITIONS)
    layers = [AsRow(), *convolve(math.prod(shape[:-1]), width, 3 * stride, stride)]
    length = shape[-1] // stride
    for before, after in pairwise([width, width * 4 // 3, width * 2, _HEAD_WIDTH]):
        layers.append(Residual(nn.Sequential(*convolve(before, before, 3, 1))))
        halves = length > _POOLED_POSITIONS
        layers += convolve(before, after, *((4, 2) if halves else (3, 1)))
        length //= 1 + halves
    return [*layers, Pool(), nn.Dropout(_DROPOUT)], _HEAD_WIDTH


def for_inference(network: nn.Sequential) -> nn.Sequential:
    """A frozen copy with batch norms folded into their layers, and no dropout."""
    layers: list[nn.Module] = []
    for layer in copy.deepcopy(network).eval():
        if isinstance(layer, nn.BatchNorm2d):
            layers[-1] = fuse_conv_bn_eval(layers[-1], layer)  # type: ignore[type-var]
        elif isinstance(layer, nn.BatchNorm1d):
            layers[-1] = fuse_linear_bn_eval(layers[-1], layer)  # type: ignore[type-var]
        elif isinstance(layer, Residual):
            layers.append(Residual(for_inference(layer.branch)))
        elif not isinstance(layer, nn.Dropout):
            layers.append(layer)
    return nn.Sequential(*layers).eval().requires_grad_(False)


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    """A frozen layer with these values: `weight` is `[outputs, inputs]`."""
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight.to(torch.float32).contiguous(), requires_grad=False)
    layer.bias = nn.Parameter(bias.to(torch.float32).contiguous(), requires_grad=False)
    return layer
