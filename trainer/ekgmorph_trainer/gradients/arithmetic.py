"""Gradients of activations, arithmetic, reductions and matrix products."""

import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from ekgmorph_trainer.gradients.building import Builder
from ekgmorph_trainer.gradients.rule import Rule, Site


def _times(slope: Callable[[Builder, Site], str]) -> Rule:
    """The rule of an elementwise operator, from its slope."""
    return lambda s: s.unbroadcast(s.build("Mul", s.g, slope(s.build, s)))


def _multiply(s: Site) -> str:
    """SiLU is exported as `x * sigmoid(x)`, and its slope is cheaper taken whole."""
    b, other = s.build, s.input(1 - s.position)
    gates = {(n.input[0], n.output[0]) for n in b.model.graph.node if n.op_type == "Sigmoid"}
    if (other, s.x) in gates:
        return ""
    if (s.x, other) in gates:
        # With no subtraction, which would take ONNX Runtime out of its convolutions' layout.
        mirrored = b("Mul", s.x, b("Sigmoid", b("Mul", s.x, -1.0)))
        other = b("Add", other, b("Mul", other, mirrored))
    return s.unbroadcast(b("Mul", s.g, other))


def _as_float(b: Builder, condition: str) -> str:
    return b("Cast", condition, to=TensorProto.FLOAT)


def _if_positive(s: Site, then: str | float, otherwise: str | float) -> str:
    return s.build("Where", s.build("Greater", s.x, 0.0), then, otherwise)


def _between(b: Builder, x: str, low: str | float, high: str | float) -> str:
    return _as_float(b, b("And", b("Greater", x, low), b("Less", x, high)))


def _bell(b: Builder, x: str, rate: float, height: float) -> str:
    return b("Mul", b("Exp", b("Mul", b("Mul", x, x), -rate)), height)


def _gelu(b: Builder, s: Site) -> str:
    x = s.x
    if s.attribute("approximate") != "tanh":
        share = b("Add", b("Mul", b("Erf", b("Mul", x, math.sqrt(0.5))), 0.5), 0.5)
        return b("Add", share, b("Mul", x, _bell(b, x, 0.5, 1 / math.sqrt(2 * math.pi))))
    linear = 2 * math.sqrt(2 / math.pi)
    cubic = b("Mul", b("Mul", x, x), 0.044715 * linear)
    gate = b("Sigmoid", b("Mul", x, b("Add", cubic, linear)))
    inner_slope = b("Add", b("Mul", cubic, 3.0), linear)
    return b("Add", gate, b("Mul", b("Mul", x, inner_slope), b("Mul", gate, b("Sub", 1.0, gate))))


def _selu(b: Builder, s: Site) -> str:
    alpha, gamma = s.attribute("alpha", 1.6732632), s.attribute("gamma", 1.050701)
    return _if_positive(s, gamma, b("Add", s.y, alpha * gamma))


def _power(b: Builder, s: Site) -> str:
    if s.position:
        return b("Mul", s.y, b("Log", s.input(0)))
    exponent = b("Cast", s.input(1), to=TensorProto.FLOAT)
    return b("Mul", exponent, b("Pow", s.x, b("Sub", exponent, 1.0)))


def _clip(b: Builder, s: Site) -> str:
    s.first_only()
    return _between(b, s.x, s.input(1) or -math.inf, s.input(2) or math.inf)


def _prelu(b: Builder, s: Site) -> str:
    s.first_only()
    return _if_positive(s, 1.0, s.input(1))


def _is_the_output(b: Builder, s: Site) -> str:
    return _as_float(b, b("Equal", s.x, s.y))


def _divide(s: Site) -> str:
    quotient = s.build("Div", s.g, s.input(1))
    return s.unbroadcast(s.build("Neg", s.build("Mul", quotient, s.y)) if s.position else quotient)


def _where(s: Site) -> str:
    choices = (s.g, 0.0) if s.position == 1 else (0.0, s.g)
    return s.unbroadcast(s.build("Where", s.input(0), *choices))


def _softmax(s: Site) -> str:
    b, axes = s.build, [s.attribute("axis", -1)]
    if s.node.op_type == "LogSoftmax":
        return b("Sub", s.g, b("Mul", b("Exp", s.y), b("ReduceSum", s.g, axes)))
    return b("Mul", s.y, b("Sub", s.g, b("ReduceSum", b("Mul", s.g, s.y), axes)))


def _reduce(s: Site) -> str:
    b, kind = s.build, s.node.op_type.removeprefix("Reduce")
    rank = len(s.shape)
    if kind.startswith("Global"):
        axes, kind = list(range(2, rank)), "Max" if "Max" in kind else "Mean"
    else:
        listed = s.fixed(1).tolist() if s.input(1) else []
        if not listed and s.attribute("noop_with_empty_axes"):
            return s.g
        axes = sorted(axis % rank for axis in listed or range(rank))
    g, y = (x if s.attribute("keepdims", 1) else b("Unsqueeze", x, axes) for x in (s.g, s.y))
    if -1 in (sizes := [s.shape[axis] for axis in axes]):
        s.refuse("across the batch")
    if kind in ("Max", "Min"):
        chosen = _as_float(b, b("Equal", s.x, y))
        return b("Mul", chosen, b("Div", g, b("ReduceSum", chosen, axes)))
    if kind == "L2":
        return b("Mul", s.x, b("Div", g, b("Max", y, 1e-20)))
    if kind == "LogSumExp":
        return b("Mul", g, b("Exp", b("Sub", s.x, y)))
    spread = [size if axis in axes else 1 for axis, size in enumerate(s.shape)]
    share = 1 / math.prod(sizes) if kind == "Mean" else 1.0
    if rank > 1 and math.prod(spread) == spread[-1]:  # far quicker than Expand along the last axis
        return b("MatMul", g, np.full((1, spread[-1]), share))
    return b("Expand", b("Mul", g, share), spread)


def _matmul(s: Site) -> str:
    b, other = s.build, s.input(1 - s.position)
    rank = len(b.shape(other))
    if len(s.shape) == 1 or (rank == 1 and s.position):
        s.refuse("on a vector")
    if rank == 1:
        return b("Mul", b("Unsqueeze", s.g, [-1]), other)
    flipped = b("Transpose", other, perm=[*range(rank - 2), rank - 1, rank - 2])
    product = b("MatMul", flipped, s.g) if s.position else b("MatMul", s.g, flipped)
    return s.unbroadcast(product, b.shape(s.y)[:-2] + s.shape[-2:])


def _gemm(s: Site) -> str:
    b, alpha = s.build, s.attribute("alpha", 1.0)
    flip_a, flip_b = s.attribute("transA", 0), s.attribute("transB", 0)
    if s.position == 2:
        return s.unbroadcast(b("Mul", s.g, s.attribute("beta", 1.0)))
    if s.position == 0:
        gradient = b("Gemm", s.g, s.input(1), alpha=alpha, transB=1 - flip_b)
    else:
        gradient = b("Gemm", s.input(0), s.g, alpha=alpha, transA=1 - flip_a)
    return b("Transpose", gradient) if (flip_a, flip_b)[s.position] else gradient


_SLOPES: dict[str, Callable[[Builder, Site], str]] = {
    "Abs": lambda b, s: b("Sign", s.x),
    "Clip": _clip,
    "Cos": lambda b, s: b("Neg", b("Sin", s.x)),
    "Elu": lambda b, s: _if_positive(s, 1.0, b("Add", s.y, s.attribute("alpha", 1.0))),
    "Erf": lambda b, s: _bell(b, s.x, 1.0, 2 / np.sqrt(np.pi)),
    "Exp": lambda b, s: s.y,
    "Gelu": _gelu,
    "HardSigmoid": lambda b, s: b("Mul", _between(b, s.y, 0.0, 1.0), s.attribute("alpha", 0.2)),
    "LeakyRelu": lambda b, s: _if_positive(s, 1.0, s.attribute("alpha", 0.01)),
    "Log": lambda b, s: b("Reciprocal", s.x),
    "Max": _is_the_output,
    "Min": _is_the_output,
    "Pow": _power,
    "PRelu": _prelu,
    "Reciprocal": lambda b, s: b("Neg", b("Mul", s.y, s.y)),
    "Relu": lambda b, s: _as_float(b, b("Greater", s.y, 0.0)),
    "Selu": _selu,
    "Sigmoid": lambda b, s: b("Sub", s.y, b("Mul", s.y, s.y)),
    "Sin": lambda b, s: b("Cos", s.x),
    "Softplus": lambda b, s: b("Sigmoid", s.x),
    "Sqrt": lambda b, s: b("Div", 0.5, b("Max", s.y, 1e-20)),
    "Tanh": lambda b, s: b("Sub", 1.0, b("Mul", s.y, s.y)),
}
_REDUCTIONS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "Max", "Min", "L2", "LogSumExp")]

RULES: dict[str, Rule] = {
    **{name: _times(slope) for name, slope in _SLOPES.items()},
    **dict.fromkeys([*_REDUCTIONS, "GlobalAveragePool", "GlobalMaxPool"], _reduce),
    **dict.fromkeys(["Add", "Sum", "Expand"], lambda s: s.unbroadcast(s.g)),
    **dict.fromkeys(["Softmax", "LogSoftmax"], _softmax),
    "Div": _divide,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Mul": _multiply,
    "Neg": lambda s: s.build("Neg", s.g),
    "Sub": lambda s: s.unbroadcast(s.build("Neg", s.g) if s.position else s.g),
    "Where": _where,
}
