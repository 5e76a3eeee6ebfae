"""ONNX operators, from opset 18 on, as PyTorch functions. Attributes arrive as keywords."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ekgmorph.errors import DeviceError
from ekgmorph.torch_runtime import windows

Operator = Callable[..., Any]
Sizes = Sequence[int]

# From this position on, an operator's inputs are sizes or axes, and arrive as plain numbers.
PLAIN_FROM = {
    **dict.fromkeys(("ConstantOfShape", "Range"), 0),
    **dict.fromkeys(("Expand", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile"), 1),
    **dict.fromkeys(("Unsqueeze", "Dropout"), 1),
    **{f"Reduce{kind}": 1 for kind in ("L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum")},
}


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **given: Any) -> Tensor:
    a, b = a.T if given.get("transA") else a, b.T if given.get("transB") else b
    alpha, beta = given.get("alpha", 1), given.get("beta", 1)
    if c is None:
        return a @ b if alpha == 1 else alpha * (a @ b)
    return torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _reshape(x: Tensor, shape: Sizes, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


def _slice(
    x: Tensor, starts: Sizes, ends: Sizes, axes: Sizes | None = None, steps: Sizes | None = None
) -> Tensor:
    for axis, *bounds in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        start, end, step = slice(*bounds).indices(size := x.shape[axis])
        if step < 0:  # PyTorch slices only forward
            x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
        x = x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]
    return x


def _unsqueeze(x: Tensor, axes: Sizes) -> Tensor:
    for axis in sorted([axis % (x.ndim + len(axes)) for axis in axes]):
        x = x.unsqueeze(axis)
    return x


def _split(x: Tensor, sizes: Sizes | None = None, axis: int = 0, num_outputs: int = 1) -> Any:
    return x.split(list(sizes) if sizes else -(-x.shape[axis] // num_outputs), axis)


def _pad(
    x: Tensor, pads: Sizes, value: Any = None, axes: Sizes | None = None, mode: str = "constant"
) -> Tensor:
    named = [axis % x.ndim for axis in axes or range(x.ndim)]
    margins = {axis: (pads[i], pads[i + len(named)]) for i, axis in enumerate(named)}
    first = 0 if mode == "constant" else 2
    flat = [size for axis in reversed(range(first, x.ndim)) for size in margins.get(axis, (0, 0))]
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return functional.pad(x, flat, mode, value[0] if isinstance(value, list) else value)


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    taken = x.index_select(axis, indices.flatten() % x.shape[axis])
    return taken.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _gather_points(x: Tensor, at: Tensor, batch_dims: int = 0) -> Any:
    return _lack("a batched GatherND") if batch_dims else x[at.unbind(-1)]


def _scatter(x: Tensor, at: Tensor, values: Tensor, axis: int = 0, reduction: str = "none") -> Any:
    return {"none": x.scatter, "add": x.scatter_add}[reduction](axis, at % x.shape[axis], values)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _reducing(function: Operator) -> Operator:
    def reduce(
        x: Tensor, axes: Sizes | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        if not axes and noop_with_empty_axes:
            return x
        return function(x, dim=tuple(axes or range(x.ndim)), keepdim=bool(keepdims))

    return reduce


def _product(x: Tensor, dim: Sizes, keepdim: bool) -> Tensor:
    for axis in sorted((axis % x.ndim for axis in dim), reverse=True):
        x = x.prod(axis, keepdim)
    return x


def _folding(function: Operator) -> Operator:
    return lambda *tensors: functools.reduce(function, tensors)


def _layer_norm(x: Tensor, gain: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    unit = functional.layer_norm(x, x.shape[given.get("axis", -1) :], eps=_epsilon(given)) * gain
    return unit if bias is None else unit + bias


def _epsilon(given: dict[str, Any]) -> float:
    return float(given.get("epsilon", 1e-5))


def _selu(x: Tensor, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Tensor:
    return gamma * functional.elu(x, alpha)


_SAME_NAME = """Abs Add Ceil Cos Erf Exp Floor Greater Less Log MatMul Mul Neg Pow Reciprocal Relu
    Sigmoid Sign Sin Sqrt Sub Tanh Tile Where"""

_OPERATORS: dict[str, Operator] = {
    **{name: getattr(torch, name.lower()) for name in _SAME_NAME.split()},
    **windows.OPERATORS,
    "And": torch.logical_and,
    "ArgMax": lambda x, axis=0, keepdims=1, **_: x.argmax(axis, bool(keepdims)),
    "BatchNormalization": lambda x, gain, bias, mean, variance, **given: functional.batch_norm(
        x, mean, variance, gain, bias, eps=_epsilon(given)
    ),
    "Cast": lambda x, to, **_: x.to(to),
    "CastLike": lambda x, like, **_: x.to(like.dtype),
    "Clip": lambda x, low=None, high=None: x if low is high is None else x.clamp(low, high),
    "Concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "ConstantOfShape": lambda shape, value: value.reshape(()).expand(shape),
    "Div": _divide,
    "Dropout": lambda x, *_, **__: x,
    "Elu": functional.elu,
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "GatherElements": lambda x, at, axis=0: x.gather(axis, at % x.shape[axis]),
    "GatherND": _gather_points,
    "Gelu": functional.gelu,
    "Gemm": _gemm,
    "GreaterOrEqual": torch.ge,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Identity": lambda x: x,
    "InstanceNormalization": lambda x, gain, bias, **given: functional.instance_norm(
        x, weight=gain, bias=bias, eps=_epsilon(given)
    ),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "LessOrEqual": torch.le,
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "Max": _folding(torch.maximum),
    "Min": _folding(torch.minimum),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a % b,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "PRelu": lambda x, slope: torch.where(x < 0, x * slope, x),
    "Pad": _pad,
    "Range": torch.arange,
    "ReduceL2": _reducing(torch.linalg.vector_norm),
    "ReduceLogSumExp": _reducing(torch.logsumexp),
    "ReduceMax": _reducing(torch.amax),
    "ReduceMean": _reducing(torch.mean),
    "ReduceMin": _reducing(torch.amin),
    "ReduceProd": _reducing(_product),
    "ReduceSum": _reducing(torch.sum),
    "Reshape": _reshape,
    "ScatterElements": _scatter,
    "Selu": _selu,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64),
    "Size": lambda x: torch.tensor(x.numel()),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": functional.softplus,
    "Split": _split,
    "Squeeze": lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(),
    "Sum": _folding(torch.add),
    "Transpose": lambda x, perm=None: x.permute(perm or list(range(x.ndim))[::-1]),
    "Unsqueeze": _unsqueeze,
}


def operator(name: str) -> Operator:
    return _OPERATORS.get(name) or _lack(f"the operator {name}")


def _lack(what: str) -> Any:
    raise DeviceError(f"the PyTorch executor cannot run {what}; use ONNX Runtime for this model")
