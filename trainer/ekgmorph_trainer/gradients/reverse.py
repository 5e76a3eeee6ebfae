"""From a graph to one that also gives its input's gradient. Weights are frozen."""

from collections.abc import Iterable
from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter
from onnx import helper

from ekgmorph.errors import InputError
from ekgmorph_trainer.gradients import arithmetic, layers, rearranging
from ekgmorph_trainer.gradients.building import Builder, float_tensor, prune
from ekgmorph_trainer.gradients.rule import Rule, Site

LEAST_OPSET = 18
RULES: dict[str, Rule] = arithmetic.RULES | layers.RULES | rearranging.RULES

_STANDARD_DOMAINS = ("", "ai.onnx")
# Operators that read the values of only so many inputs, and the shape or type of the rest.
_VALUES_READ = {"Shape": 0, "Size": 0, "CastLike": 1}
_QUANTISED = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits", "QGemm", "QAttention")


def in_plain_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """In an opset that the rules are written for, with composite operators spelled out."""
    for node in model.graph.node:
        if any(word in node.op_type for word in _QUANTISED):
            raise InputError(
                f"the predictor is quantised (it uses {node.op_type}), so it has no gradient; "
                "export it in float32"
            )
    model = onnx.inliner.inline_local_functions(model)
    opset = next(item.version for item in model.opset_import if item.domain in _STANDARD_DOMAINS)
    if opset < LEAST_OPSET:
        model, opset = onnx.version_converter.convert_version(model, LEAST_OPSET), LEAST_OPSET
    unknown = {n.op_type for n in model.graph.node if n.domain in _STANDARD_DOMAINS} - set(RULES)
    schemas: list[Any] = [
        onnx.defs.get_schema(name, opset) for name in unknown if onnx.defs.has(name)
    ]
    composite = [
        ("", s.name) for s in schemas if s.has_function or s.has_context_dependent_function
    ]
    if composite:
        typed = onnx.shape_inference.infer_shapes(model)
        model = onnx.inliner.inline_selected_functions(typed, composite, False, True)
    return model


def with_gradient(
    model: onnx.ModelProto, of_input: str, cotangent: str, *, keep_output: bool = True
) -> onnx.ModelProto:
    """Adds the input `cotangent`, and the output `gradient`: that of `sum(cotangent * output)`."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph, build = copy.graph, Builder(copy, "gradient")
    build.observe()
    output = graph.output[0].name
    forward = list(graph.node)
    moving = _depending_on(of_input, forward, build)

    terms: dict[str, list[str]] = {output: [cotangent]}
    for node in reversed(forward):
        if not any(name in terms for name in node.output):
            continue
        rule = RULES.get(node.op_type) if node.domain in _STANDARD_DOMAINS else None
        if not rule:
            raise InputError(
                f"the predictor uses the operator {node.op_type}, which cannot be differentiated; "
                "export the network without it"
            )
        gradients = [_total(build, terms.pop(name, [])) for name in node.output]
        for position, name in enumerate(_read_by(node)):
            if name in moving and (term := rule(Site(build, node, gradients, position))):
                terms.setdefault(name, []).append(term)
    if of_input not in terms:
        raise InputError("the predictor's output has no gradient, as when it is a class number")

    graph.node.append(helper.make_node("Identity", [_total(build, terms[of_input])], ["gradient"]))
    graph.input.append(float_tensor(cotangent, build.shape(output)))
    graph.output.append(float_tensor("gradient", build.shape(of_input)))
    if not keep_output:
        del graph.output[0]
    prune(copy)
    return copy


def _read_by(node: onnx.NodeProto) -> list[str]:
    return list(node.input[: _VALUES_READ.get(node.op_type)])


def _depending_on(source: str, nodes: Iterable[onnx.NodeProto], build: Builder) -> set[str]:
    moving = {source}
    for node in nodes:
        # A branch or a loop can read any tensor without listing it.
        reads = moving.intersection(_read_by(node)) or any(a.HasField("g") for a in node.attribute)
        if reads:
            outputs = (name for name in node.output if name)
            moving.update(
                name
                for name in outputs
                if isinstance(value := build.value(name), list) or value.dtype.kind == "f"
            )
    return moving


def _total(build: Builder, terms: list[str]) -> str:
    while len(terms) > 1:
        terms = [build("Add", *terms[:2]), *terms[2:]]
    return terms[0] if terms else ""
