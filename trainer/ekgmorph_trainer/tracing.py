"""From PyTorch to ONNX, and checking the one against the other."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ekgmorph.errors import BundleError
from ekgmorph.model.runtime import cpu_graph
from ekgmorph_trainer.gradients.building import prune
from ekgmorph_trainer.gradients.reverse import LEAST_OPSET

_TOLERANCE = 1e-3  # of an output's largest value


def to_onnx(
    network: nn.Module | torch.export.ExportedProgram,
    inputs: Mapping[str, Tensor],
    output: str,
    *,
    free_batch: bool = True,
) -> onnx.ModelProto:
    """A program brings its own example inputs, and keeps the batch size that it has."""
    # Tracing takes a size of 1 for a constant.
    examples = tuple(_rows(tensor, 2) if free_batch else tensor for tensor in inputs.values())
    sizes: Any = tuple({0: torch.export.Dim.DYNAMIC} for _ in examples) if free_batch else None
    with _quiet_exporter():
        program = torch.onnx.export(
            network,
            examples,
            input_names=list(inputs) or None,
            output_names=[output] if inputs else None,
            dynamic_shapes=sizes or None,
            opset_version=LEAST_OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    prune(model)
    return model


def checked(
    name: str,
    model: onnx.ModelProto,
    function: Callable[..., tuple[Tensor, ...]],
    inputs: Mapping[str, Tensor],
) -> dict[str, bytes]:
    """The graph's file, once it agrees with `function` on one row of `inputs` and on them all."""
    graph = cpu_graph(model.SerializeToString())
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
    return {f"{name}.onnx": graph.serialized}


def _rows(tensor: Tensor, count: int) -> Tensor:
    return tensor[torch.arange(count) % len(tensor)]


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
