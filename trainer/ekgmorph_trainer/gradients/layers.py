"""Gradients of convolution, pooling and normalisation."""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from ekgmorph_trainer.gradients.building import Array, Builder, attributes_of
from ekgmorph_trainer.gradients.rearranging import scatter_back
from ekgmorph_trainer.gradients.rule import Rule, Site


class _Window(NamedTuple):
    """How a kernel slides, with an entry for each spatial axis."""

    inputs: Array
    outputs: Array
    strides: Array
    dilations: Array
    spans: Array  # from the first tap to the last
    before: Array  # padding

    @classmethod
    def of(cls, s: Site, kernel: list[int]) -> "_Window":
        inputs, outputs = np.array(s.shape[2:]), np.array(s.build.shape(s.y)[2:])
        strides, dilations = (
            np.array(s.attribute(name, [1] * len(kernel))) for name in ("strides", "dilations")
        )
        spans = dilations * (np.array(kernel) - 1)
        before = np.array(s.attribute("pads", [0] * len(kernel))[: len(kernel)])
        if (automatic := s.attribute("auto_pad", "")).startswith("SAME"):
            total = np.maximum((outputs - 1) * strides + spans + 1 - inputs, 0)
            before = (total + (automatic == "SAME_LOWER")) // 2
        return cls(inputs, outputs, strides, dilations, spans, before)


def _convolution(s: Site) -> str:
    s.first_only()
    weight = s.fixed(1)
    window = _Window.of(s, list(weight.shape[2:]))
    return _spread_back(s.build, s.g, weight, s.attribute("group", 1), window)


def _spread_back(b: Builder, gradient: str, weight: Array, groups: int, w: _Window) -> str:
    """The transposed convolution, as an ordinary one where it can be: runtimes do those faster."""
    stride = int(w.strides[-1])
    if (w.strides[:-1] > 1).any() or (stride > 1 and w.dilations[-1] > 1):
        steps = {"strides": w.strides.tolist(), "dilations": w.dilations.tolist()}
        full = b("ConvTranspose", gradient, weight, group=groups, **steps)
        return _resized(
            b, full, -w.before, w.inputs + w.before - w.spans - 1 - (w.outputs - 1) * w.strides
        )

    # Each phase of the stride has its own taps, and becomes a channel of its own.
    outputs, inputs, *kernel = weight.shape
    lead_in = -int(w.before[-1]) % stride
    taps = math.ceil((lead_in + kernel[-1]) / stride)
    padded = np.zeros((*weight.shape[:-1], taps * stride), np.float32)
    padded[..., lead_in : lead_in + kernel[-1]] = weight
    phased = padded.reshape(groups, outputs // groups, inputs, *kernel[:-1], taps, stride)
    phased = np.moveaxis(phased, (2, -1), (1, 2))
    phased = phased.reshape(groups * inputs * stride, outputs // groups, *kernel[:-1], taps)
    flipped = np.flip(phased, tuple(range(2, weight.ndim))).copy()

    lengths = -(-w.inputs // w.strides)
    spans = w.dilations * (np.array(flipped.shape[2:]) - 1)
    before = spans - np.append(w.before[:-1], (w.before[-1] + lead_in) // stride)
    after = lengths + spans - before - w.outputs
    gradient = _resized(b, gradient, np.minimum(before, 0), np.minimum(after, 0))
    pads = np.maximum([*before, *after], 0).tolist()
    result = b("Conv", gradient, flipped, group=groups, dilations=w.dilations.tolist(), pads=pads)
    if stride == 1:
        return result
    channels = groups * inputs
    result = b("Reshape", result, [-1, channels, stride, math.prod(lengths)])
    result = b("Transpose", result, perm=[0, 1, 3, 2])
    result = b("Reshape", result, [-1, channels, *(lengths * w.strides)])
    return _resized(b, result, 0 * lengths, w.inputs - lengths * w.strides)


def _resized(b: Builder, tensor: str, before: Array, after: Array) -> str:
    """Spatial axes padded with zeros or, by a negative amount, cropped."""
    margins = [0, 0, *before, 0, 0, *after]
    return b("Pad", tensor, margins) if any(margins) else tensor


def _transposed_convolution(s: Site) -> str:
    s.first_only()
    if s.attribute("output_shape") or s.attribute("auto_pad", "NOTSET") != "NOTSET":
        s.refuse("with automatic padding")
    shared = {k: v for k, v in attributes_of(s.node).items() if k != "output_padding"}
    return s.build("Conv", s.g, s.input(1), **shared)


def _max_pool(s: Site) -> str:
    kernel = s.attribute("kernel_shape")
    w, pairs = _Window.of(s, kernel), [1] * (len(kernel) - 1) + [2]
    if kernel == pairs == w.strides.tolist() and w.spans[-1] == 1 and not w.before.any():
        return _max_of_pairs(s, w)
    if len(s.node.output) == 1:
        s.node.output.append(s.build.new_name())
    return scatter_back(s, s.node.output[1])


def _max_of_pairs(s: Site, w: _Window) -> str:
    """The usual pooling, without the indices and the scatter that take most of its time."""
    b, rank = s.build, len(s.shape)
    single = {"kernel_shape": [1] * len(w.strides), "strides": w.strides.tolist()}
    earlier = b("MaxPool", s.x, **single)
    earlier = _resized(b, earlier, 0 * w.inputs, w.outputs + -w.inputs // w.strides)
    to_earlier = b("Mul", s.g, b("Cast", b("Equal", earlier, s.y), to=TensorProto.FLOAT))
    halves = (b("Unsqueeze", half, [rank - 1]) for half in (to_earlier, b("Sub", s.g, to_earlier)))
    both = b("Concat", *halves, axis=rank - 1)
    both = b("Transpose", both, perm=[*range(rank - 1), rank, rank - 1])
    both = b("Reshape", both, [-1, s.shape[1], *(w.outputs * w.strides)])
    return _resized(b, both, 0 * w.inputs, w.inputs - w.outputs * w.strides)


def _average_pool(s: Site) -> str:
    b, kernel = s.build, s.attribute("kernel_shape")
    w = _Window.of(s, kernel)
    # Edge windows are divided by other counts. Pooling ones gives real taps over that count.
    real_taps = np.ones(())
    for size, count, stride, dilation, span, before in zip(*w, strict=True):
        at = np.arange(count)[:, None] * stride + np.arange(0, span + 1, dilation) - before
        real_taps = np.multiply.outer(real_taps, ((at >= 0) & (at < size)).sum(axis=1))
    pooled = b("AveragePool", np.ones((1, 1, *w.inputs)), **attributes_of(s.node))
    shares = b("Mul", s.g, b("Div", pooled, real_taps.clip(min=1)))
    channels = s.shape[1]
    return _spread_back(b, shares, np.ones((channels, 1, *kernel), np.float32), channels, w)


def _per_channel(s: Site, values: Array) -> Array:
    return values.reshape(-1, *[1] * (len(s.shape) - 2))


def _batch_norm(s: Site) -> str:
    s.first_only()
    if s.attribute("training_mode"):
        s.refuse("in training mode")
    gain = s.fixed(1) / np.sqrt(s.fixed(4) + s.attribute("epsilon", 1e-5))
    return s.build("Mul", s.g, _per_channel(s, gain))


def _standardisation(s: Site) -> str:
    s.first_only()
    b, rank = s.build, len(s.shape)
    if s.node.op_type == "LayerNormalization":
        g, axes = b("Mul", s.g, s.input(1)), list(range(s.attribute("axis", -1) % rank, rank))
    else:
        g, axes = b("Mul", s.g, _per_channel(s, s.fixed(1))), list(range(2, rank))

    def mean(tensor: str) -> str:
        return b("ReduceMean", tensor, axes)

    centred = b("Sub", s.x, mean(s.x))
    spread = b("Sqrt", b("Add", mean(b("Mul", centred, centred)), s.attribute("epsilon", 1e-5)))
    unit = b("Div", centred, spread)
    along_unit = b("Mul", unit, mean(b("Mul", g, unit)))
    return b("Div", b("Sub", b("Sub", g, mean(g)), along_unit), spread)


RULES: dict[str, Rule] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "InstanceNormalization": _standardisation,
    "LayerNormalization": _standardisation,
    "MaxPool": _max_pool,
}
