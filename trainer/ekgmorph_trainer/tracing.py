"""From a PyTorch function, which may call autograd, to an ONNX graph that is checked against it.

ONNX Runtime cannot differentiate, so a gradient is traced down to plain operators and exported
like any other graph.
"""

import contextlib
import itertools
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from ekgmorph.errors import BundleError
from ekgmorph.model.runtime import Graph

_OPSET = 18
_TOLERANCE = 1e-3  # of an output's largest value

Function = Callable[..., tuple[Tensor, ...]]


def export_graph(
    name: str, function: Function, inputs: Mapping[str, Tensor], outputs: Sequence[str]
) -> bytes:
    """ONNX with a free batch size, checked against `function` on all the rows of `inputs`."""
    # Tracing takes 0 and 1 for constants, and sizes that happen to be equal for the same size.
    sizes = [math.prod(tensor.shape[1:]) for tensor in inputs.values()]
    traced_rows = next(rows for rows in itertools.count(2) if all(size % rows for size in sizes))
    examples = tuple(_rows(tensor, traced_rows) for tensor in inputs.values())
    with _quiet_exporter():
        traced = make_fx(
            function, _DECOMPOSITIONS, tracing_mode="symbolic", _allow_non_fake_inputs=True
        )(*examples)
        for node in traced.graph.find_nodes(op="call_function", target=_aten.detach.default):
            node.replace_all_uses_with(node.args[0])
        traced.graph.eliminate_dead_code()
        traced.recompile()
        batch = torch.export.Dim("batch")
        program = torch.onnx.export(
            traced.eval(),
            examples,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple({0: batch} for _ in examples),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_provenance(model)
    serialized: bytes = model.SerializeToString()
    check_graph(name, serialized, function, inputs)
    return serialized


def check_graph(
    name: str, serialized: bytes, function: Function, inputs: Mapping[str, Tensor]
) -> None:
    graph = Graph(serialized)
    for count in (1, len(next(iter(inputs.values())))):
        batch = {key: _rows(tensor, count) for key, tensor in inputs.items()}
        results = graph(**{key: tensor.numpy() for key, tensor in batch.items()})
        for got, tensor in zip(results, function(*batch.values()), strict=True):
            expected = tensor.detach().numpy()
            error = np.abs(got - expected).max() / max(np.abs(expected).max(), 1e-2)
            if got.shape != expected.shape or not error <= _TOLERANCE:
                raise BundleError(
                    f"the exported graph {name} differs from PyTorch by {error:.2g} of its output, "
                    "so no bundle was written; try the torch version in constraints.txt"
                )


def _rows(tensor: Tensor, count: int) -> Tensor:
    return tensor[torch.arange(count) % len(tensor)]


def _silu_backward(gradient: Tensor, inputs: Tensor) -> Tensor:
    # Written in the forward pass's own terms, so that the runtime computes them only once.
    gate = torch.sigmoid(inputs)
    activated = inputs * gate
    return gradient * (gate + activated - activated * gate)


def _convolution_backward(
    gradient: Tensor,
    inputs: Tensor,
    weight: Tensor,
    _bias_sizes: object,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    _transposed: bool,
    _output_padding: object,
    groups: int,
    _wanted: object,
) -> tuple[Tensor, None, None]:
    """The input's gradient alone: the weights are frozen."""
    spans = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
    if groups == 1 and set(stride) == {1}:
        # The same sum as a forward convolution, which runtimes do much faster.
        flipped = weight.transpose(0, 1).flip(2, 3)
        margins = [span - pad for span, pad in zip(spans, padding, strict=True)]
        return functional.conv2d(gradient, flipped, None, 1, margins, dilation), None, None
    sizes = zip(inputs.shape[2:], padding, spans, stride, strict=True)
    unused = [(size + 2 * pad - span - 1) % step for size, pad, span, step in sizes]
    by_input = functional.conv_transpose2d(
        gradient, weight, None, stride, padding, unused, groups, dilation
    )
    return by_input, None, None


_aten = torch.ops.aten
_DECOMPOSITIONS: dict[Any, Any] = {
    _aten.silu.default: lambda inputs: inputs * torch.sigmoid(inputs),
    _aten.silu_backward.default: _silu_backward,
    _aten.convolution_backward.default: _convolution_backward,
}


def _strip_provenance(model: Any) -> None:
    """The exporter records stack traces, with this machine's paths, on every node."""
    graph = model.graph
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    graph.ClearField("value_info")


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its remarks concern its own internals; the numerical check is what counts."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
