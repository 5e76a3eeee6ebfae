"""ONNX's convolution and pooling, whose padding may differ at the two ends of an axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _steps(x: Tensor, given: dict[str, Any]) -> tuple[list[int], list[int]]:
    ones = [1] * (x.ndim - 2)
    return given.get("strides", ones), given.get("dilations", ones)


def _margins(x: Tensor, kernel: Sequence[int], given: dict[str, Any]) -> list[tuple[int, int, int]]:
    """For each spatial axis: the padding before and after, and what `ceil_mode` adds to that."""
    rank, automatic = len(kernel), given.get("auto_pad", "")
    pads, margins = given.get("pads", [0] * 2 * rank), []
    for axis, (stride, dilation) in enumerate(zip(*_steps(x, given), strict=True)):
        size, span = x.shape[2 + axis], dilation * (kernel[axis] - 1) + 1
        before, after = pads[axis], pads[rank + axis]
        if automatic.startswith("SAME"):
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            before = (total + (automatic == "SAME_LOWER")) // 2
            after = total - before
        more = -(size + before + after - span) % stride * given.get("ceil_mode", 0)
        starts_inside = after + more < span
        margins.append((before, after, more * starts_inside))
    return margins


def _padded(x: Tensor, margins: Sequence[Sequence[int]], value: float = 0) -> Tensor:
    flat = [size for before, *after in reversed(margins) for size in (before, sum(after))]
    return functional.pad(x, flat, value=value) if any(flat) else x


def _by_rank(name: str, x: Tensor) -> Any:
    return getattr(functional, f"{name}{x.ndim - 2}d")


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Any:
    margins, (strides, dilations) = _margins(x, weight.shape[2:], given), _steps(x, given)
    even = [min(before, after) for before, after, _ in margins]
    x = _padded(x, [(a - both, b - both) for (a, b, _), both in zip(margins, even, strict=True)])
    return _by_rank("conv", x)(x, weight, bias, strides, even, dilations, given.get("group", 1))


def _convolve_back(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    (strides, dilations), rank = _steps(x, given), x.ndim - 2
    more, pads = given.get("output_padding", 0), given.get("pads", [0] * 2 * rank)
    groups = given.get("group", 1)
    full = _by_rank("conv_transpose", x)(x, weight, bias, strides, 0, more, groups, dilations)
    return _padded(full, [(-pads[axis], -pads[rank + axis]) for axis in range(rank)])


def _max_pool(x: Tensor, kernel_shape: list[int], **given: Any) -> tuple[Tensor, Tensor]:
    """With each winner's position in the whole flattened input, as ONNX gives it."""
    margins, (strides, dilations) = _margins(x, kernel_shape, given), _steps(x, given)
    pooled, within = _by_rank("max_pool", x)(
        _padded(x, margins, -math.inf), kernel_shape, strides, 0, dilations, return_indices=True
    )
    positions = _padded(torch.arange(x.numel(), device=x.device).view(x.shape), margins)
    return pooled, positions.flatten(2).gather(2, within.flatten(2)).view_as(pooled)


def _average_pool(x: Tensor, kernel_shape: list[int], **given: Any) -> Any:
    margins, (strides, dilations) = _margins(x, kernel_shape, given), _steps(x, given)

    def summed(padded: Tensor) -> Any:
        ones = x.new_ones(channels := padded.shape[1], 1, *kernel_shape)
        return _by_rank("conv", x)(padded, ones, None, strides, 0, dilations, channels)

    stated = [(before, after) for before, after, _ in margins]
    counted = _padded(x.new_ones(1, 1, *x.shape[2:]), stated, given.get("count_include_pad", 0))
    return summed(_padded(x, margins)) / summed(_padded(counted, [(0, m[2]) for m in margins]))


OPERATORS: dict[str, Callable[..., Any]] = {
    "AveragePool": _average_pool,
    "Conv": _convolve,
    "ConvTranspose": _convolve_back,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(tuple(range(2, x.ndim)), keepdim=True),
    "MaxPool": _max_pool,
}
