"""1-D convolutions as 2-D ones of height 1, which ONNX Runtime runs faster.

The operators between them get the same extra axis, so that it can fuse them and keep its layout.
"""

from typing import Any

import onnx
from onnx import numpy_helper

from ekgmorph_trainer.gradients.building import Builder, attributes_of, prune

_NEW_AXIS = ("kernel_shape", "strides", "dilations")
_ON_FIRST_INPUT = ("AveragePool", "BatchNormalization", "MaxPool")
_ELEMENTWISE = ("Add", "LeakyRelu", "Mul", "Relu", "Sigmoid", "Tanh")


def with_planar_convolutions(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.ClearField("node")
    build, weights = Builder(copy, "planar"), {x.name: x for x in model.graph.initializer}
    planes: dict[str, str] = {}  # a tensor of three axes, and the same with four

    def planar_inputs(node: onnx.NodeProto) -> list[Any]:
        if node.domain not in ("", "ai.onnx") or len(node.output) > 1 or not node.input:
            return []
        first, *others = node.input
        if node.op_type == "Conv" and others[0] in weights and len(weights[others[0]].dims) == 3:
            kernel = numpy_helper.to_array(weights[others[0]])[:, :, None]
            return [planes.get(first) or build("Unsqueeze", first, [2]), kernel, *others[1:]]
        if node.op_type in _ON_FIRST_INPUT and first in planes:
            return [planes[first], *others]
        if node.op_type in _ELEMENTWISE and all(name in planes for name in node.input):
            return [planes[name] for name in node.input]
        return []

    for node in model.graph.node:
        if not (inputs := planar_inputs(node)):
            copy.graph.node.append(node)
            continue
        given = attributes_of(node)
        given |= {name: [1, *given[name]] for name in _NEW_AXIS if name in given}
        if "pads" in given:
            given["pads"] = [0, given["pads"][0], 0, given["pads"][1]]
        planes[node.output[0]] = build(node.op_type, *inputs, **given)
        build("Squeeze", planes[node.output[0]], [2])
        copy.graph.node[-1].output[0] = node.output[0]
    prune(copy)
    return copy
