"""Gradients of operators that only move values about."""

import numpy as np
from onnx import TensorProto

from ekgmorph_trainer.gradients.building import attributes_of
from ekgmorph_trainer.gradients.rule import Rule, Site


def scatter_back(s: Site, sources: str) -> str:
    """`sources` says, for each output value, where in the flattened input it came from."""
    b = s.build
    zeros = b("ConstantOfShape", b("Reshape", b("Size", s.x), [1]))
    flat = (b("Reshape", x, [-1]) for x in (sources, s.g))
    return b.like(b("ScatterElements", zeros, *flat, reduction="add"), s.x)


def _by_sources(s: Site) -> str:
    """Find where each value came from by running the operator on the positions themselves."""
    s.first_only()
    if s.node.op_type == "Resize" and s.attribute("mode", "nearest") != "nearest":
        s.refuse("with interpolation")
    b = s.build
    positions = b("Cast", b.like(b("Range", 0, b("Size", s.x), 1), s.x), to=TensorProto.INT32)
    others = s.node.input[1:2] if s.node.op_type == "Pad" else s.node.input[1:]
    if s.node.op_type == "Pad" and s.input(3):
        others = [*others, "", s.input(3)]
    return scatter_back(s, b(s.node.op_type, positions, *others, **attributes_of(s.node)))


def _pad(s: Site) -> str:
    if s.attribute("mode", "constant") != "constant":
        return _by_sources(s)
    s.first_only()
    return s.build("Pad", s.g, s.build("Neg", s.input(1)), "", s.input(3))


def _slice(s: Site) -> str:
    b = s.build
    if not all(b.is_fixed(name) for name in s.node.input[1:] if name):
        return _by_sources(s)
    starts, ends = s.fixed(1).tolist(), s.fixed(2).tolist()
    axes = s.fixed(3).tolist() if s.input(3) else range(len(starts))
    if (s.input(4) and (s.fixed(4) != 1).any()) or any(s.shape[axis] < 0 for axis in axes):
        return _by_sources(s)
    margins = np.zeros((2, len(s.shape)), np.int64)
    for axis, start, end in zip(axes, starts, ends, strict=True):
        first = slice(start, end).indices(s.shape[axis])[0]
        margins[:, axis] = first, s.shape[axis] - first - b.shape(s.y)[axis]
    return b("Pad", s.g, margins.ravel())


def _concatenate(s: Site) -> str:
    axis = s.attribute("axis")
    sizes = [s.build.shape(name)[axis] for name in s.node.input]
    if -1 in sizes:
        s.refuse("along the batch")
    first = sum(sizes[: s.position])
    return s.build("Slice", s.g, [first], [first + sizes[s.position]], [axis])


def _split(s: Site) -> str:
    b, parts = s.build, zip(s.gradients, s.node.output, strict=True)
    filled = [gradient or b("ConstantOfShape", b("Shape", y)) for gradient, y in parts]
    return b("Concat", *filled, axis=s.attribute("axis", 0))


def _transpose(s: Site) -> str:
    order = s.attribute("perm") or range(len(s.shape))[::-1]
    return s.build("Transpose", s.g, perm=np.argsort(order).tolist())


def _unchanged(s: Site) -> str:
    if s.build.value(s.y).dtype != np.float32:
        s.refuse("to leave float32")
    if s.node.op_type == "Dropout" and s.input(2) and s.fixed(2):
        s.refuse("in training mode")
    return s.g


RULES: dict[str, Rule] = {
    **dict.fromkeys(["Identity", "Cast", "CastLike", "Dropout"], _unchanged),
    **dict.fromkeys(
        ["Reshape", "Flatten", "Squeeze", "Unsqueeze"], lambda s: s.build.like(s.g, s.x)
    ),
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "Tile", "Resize"], _by_sources),
    "Concat": _concatenate,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
}
