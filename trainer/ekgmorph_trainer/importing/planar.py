"""1-D convolutions as 2-D ones of height 1, which ONNX Runtime runs faster."""

import onnx
from onnx import numpy_helper

from ekgmorph_trainer.gradients.building import Builder, attributes_of, prune

_NEW_AXIS = {"kernel_shape": 1, "strides": 1, "dilations": 1}


def with_planar_convolutions(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.ClearField("node")
    build, weights = Builder(copy, "planar"), {x.name: x for x in model.graph.initializer}
    for node in model.graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "Conv" else None
        if weight is None or len(weight.dims) != 3:
            copy.graph.node.append(node)
            continue
        given = attributes_of(node)
        given |= {name: [size, *given[name]] for name, size in _NEW_AXIS.items() if name in given}
        if "pads" in given:
            given["pads"] = [0, given["pads"][0], 0, given["pads"][1]]
        plane, kernel = build("Unsqueeze", node.input[0], [2]), numpy_helper.to_array(weight)
        build("Squeeze", build("Conv", plane, kernel[:, :, None], *node.input[2:], **given), [2])
        copy.graph.node[-1].output[0] = node.output[0]
    prune(copy)
    return copy
