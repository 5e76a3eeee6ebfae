"""Wrapping a predictor so that it takes millivolts, `[n, leads, samples]`, and gives `[n, 1]`."""

import math

import numpy as np
import onnx
from onnx import helper

from ekgmorph.arrays import Floats
from ekgmorph.beats.resampling import resample, windows_at
from ekgmorph.errors import InputError
from ekgmorph.leads import lead_weights
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.gradients.building import Builder, attributes_of, float_tensor, prune
from ekgmorph_trainer.importing.description import Description, Layout

# These only pick out or rearrange values, so they do the same for logits as for probabilities.
_REARRANGING = (
    "Identity",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Gather",
    "Slice",
)
_LEAST_PROBABILITY = 1e-7


def only_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    if len(inputs) != 1:
        names = ", ".join(value.name for value in inputs)
        raise InputError(f"the predictor takes {names or 'nothing'}; export it with the EKG alone")
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise InputError("the predictor's input is not float32; export it in float32")
    return inputs[0]


def adapt(
    model: onnx.ModelProto, described: Description, layout: Layout, spec: BeatSpec
) -> onnx.ModelProto:
    """The input is `beat` and the output `scores`: a logit, or a value."""
    model = onnx.compose.add_prefix(model, "theirs/")
    graph, build = model.graph, Builder(model, "adapter")
    theirs, nodes = only_input(model).name, list(graph.node)
    output = _chosen_output(graph, described.output_name)
    graph.ClearField("node")
    graph.node.append(
        helper.make_node("Identity", [_converted(build, described, layout, spec)], [theirs])
    )
    graph.node.extend(nodes)
    ours = spec.shape if described.input == "beat" else (len(layout.leads), layout.samples)
    graph.ClearField("input")
    graph.input.append(float_tensor("beat", (layout.shape[0], *ours)))
    graph.ClearField("value_info")

    build.observe()
    count = build.value(output).size // len(build.value("beat"))
    if (described.index is None and count > 1) or (described.index or 0) >= count:
        raise InputError(
            f"the predictor gives {count} values; choose one with --index 0 to {count - 1}"
        )
    if described.output == "probability":
        output = _logit(build, output)
    scores = build("Reshape", output, [-1, count])
    if described.output == "class-logits":
        scores = _softmax_logits(build, scores, 1, count, 2)
    chosen = build("Gather", scores, [described.index or 0], axis=1)
    graph.node.append(helper.make_node("Identity", [chosen], ["scores"]))
    graph.ClearField("output")
    graph.output.append(float_tensor("scores", (layout.shape[0], 1)))
    prune(model)
    return model


def _chosen_output(graph: onnx.GraphProto, wanted: str | None) -> str:
    names = [value.name.removeprefix("theirs/") for value in graph.output]
    if wanted not in names and (wanted or len(names) > 1):
        raise InputError(f"the predictor gives {', '.join(names)}; choose one with --output-name")
    return f"theirs/{wanted or names[0]}"


def _converted(b: Builder, described: Description, layout: Layout, spec: BeatSpec) -> str:
    x = "beat"
    if described.input == "beat" and layout.leads != spec.leads:
        x = b("MatMul", lead_weights(spec.leads, layout.leads), x)
    timing = (layout.rate_hz, layout.samples, layout.anchor)
    if described.input == "beat" and timing != (spec.rate_hz, spec.samples, spec.anchor):
        x = b("MatMul", x, _time_weights(layout, spec))
    if described.zscore:
        centred = b("Sub", x, b("ReduceMean", x, [2]))
        variance = b("ReduceMean", b("Mul", centred, centred), [2])
        x = b("Div", centred, b("Sqrt", b("Add", variance, 1e-12)))
    elif layout.mv_per_unit != 1:
        x = b("Div", x, layout.mv_per_unit)
    if (described.mean, described.std) != ((0,), (1,)):
        x = b("Div", b("Sub", x, np.c_[list(described.mean)]), np.c_[list(described.std)])
    if layout.samples_first:
        x = b("Transpose", x, perm=[0, 2, 1])
    return b("Reshape", x, [-1, *layout.shape[1:]])


def _time_weights(layout: Layout, spec: BeatSpec) -> Floats:
    """`[our samples, theirs]`."""
    start = spec.anchor * layout.rate_hz / spec.rate_hz - layout.anchor
    resampled = resample(np.eye(spec.samples, dtype=np.float32), spec.rate_hz, layout.rate_hz)
    if start < -1 or start + layout.samples > resampled.shape[1] + 1:
        raise InputError("its beat reaches outside the bundle's; check --anchor, or train a bundle")
    if start >= 0 and math.isclose(start, round(start)):
        return resampled.take(round(start) + np.arange(layout.samples), axis=1, mode="clip")
    return np.asarray(windows_at(resampled, np.array([start]), layout.samples)[0])


def _logit(b: Builder, probability: str) -> str:
    """From before the last sigmoid or softmax, where the gradient has not yet saturated."""
    makers = {name: node for node in b.model.graph.node for name in node.output}

    def rebuilt(name: str) -> str | None:
        node = makers.get(name)
        if node and node.op_type == "Sigmoid":
            return str(node.input[0])
        if node and node.op_type == "Softmax":
            shape, axis = b.shape(name), attributes_of(node).get("axis", -1)
            return _softmax_logits(b, node.input[0], axis % len(shape), shape[axis], len(shape))
        if node and node.op_type in _REARRANGING and (inner := rebuilt(node.input[0])):
            return b(node.op_type, inner, *node.input[1:], **attributes_of(node))
        return None

    if found := rebuilt(probability):
        return found
    if not ((values := b.value(probability)) >= 0).all() or not (values <= 1).all():
        raise InputError(
            "the predictor's output is not between 0 and 1; use --output logit or value"
        )
    clipped = b("Clip", probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return b("Sub", b("Log", clipped), b("Log", b("Sub", 1.0, clipped)))


def _softmax_logits(b: Builder, scores: str, axis: int, count: int, rank: int) -> str:
    """Each class's score, less the log-sum-exp of the other classes'."""
    if count < 2:
        raise InputError("a softmax needs two classes or more; use --output logit")
    without_own = -1e30 * np.eye(count).reshape(count, count, *[1] * (rank - axis - 1))
    others = b("Add", b("Unsqueeze", scores, [axis]), without_own)
    return b("Sub", scores, b("ReduceLogSumExp", others, [axis + 1], keepdims=0))
