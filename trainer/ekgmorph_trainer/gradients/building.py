"""Adding nodes to an ONNX graph whose tensors' shapes are known from having run it."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from ekgmorph.errors import InputError

Array = NDArray[Any]

# A graph with a free batch size is run with these, which tells the sizes that follow the batch.
_TRIAL_BATCHES = (2, 3)


class Builder:
    """Tensors go by name. `builder("Mul", x, 0.5)` adds a node, and gives its output's name."""

    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self.model = model
        self._names = (f"{prefix}/{number}" for number in itertools.count())
        self._runs: list[dict[str, Array]] = []

    def __call__(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = self.new_name()
        self.model.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def new_name(self) -> str:
        return next(self._names)

    def constant(self, value: ArrayLike) -> str:
        """Python's floats become float32, and its whole numbers int64."""
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        self.model.graph.initializer.append(numpy_helper.from_array(array, self.new_name()))
        return self.model.graph.initializer[-1].name

    def observe(self) -> None:
        """Run the graph as it is now, so that `value`, `shape` and `like` can answer."""
        graph = self.model.graph
        trial = onnx.ModelProto()
        trial.CopyFrom(self.model)
        names = [name for node in graph.node for name in node.output if name]
        trial.graph.ClearField("output")
        trial.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        feeds = [trial_inputs(graph, batch) for batch in _TRIAL_BATCHES]
        self._runs = [
            constants | feed | dict(zip(names, outputs, strict=True))
            for feed, outputs in zip(feeds, run_plainly(trial, feeds), strict=True)
        ]

    def value(self, name: str) -> Array:
        return self._runs[0][name]

    def is_fixed(self, name: str) -> bool:
        """Whether a tensor is the same whatever the input and the batch size."""
        return np.array_equal(self._runs[0][name], self._runs[1][name])

    def shape(self, name: str) -> list[int]:
        """With -1 for each size that follows the batch size."""
        first, second = (run[name].shape for run in self._runs)
        return [a if a == b else -1 for a, b in zip(first, second, strict=True)]

    def like(self, tensor: str, model: str) -> str:
        """`tensor` in the shape of `model`."""
        shape = self.shape(model)
        wanted = np.array(shape, np.int64) if shape.count(-1) <= 1 else self("Shape", model)
        return self("Reshape", tensor, wanted)


def declared_shape(value: onnx.ValueInfoProto) -> list[int]:
    """With 0 for a free size."""
    return [max(0, size.dim_value) for size in value.type.tensor_type.shape.dim]


def float_tensor(name: str, shape: Iterable[int]) -> onnx.ValueInfoProto:
    sizes = [size if size > 0 else "batch" for size in shape]
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}


def trial_inputs(graph: onnx.GraphProto, batch: int) -> dict[str, Array]:
    rng = np.random.default_rng(batch)
    shapes = {
        value.name: [size or batch for size in declared_shape(value)] for value in graph.input
    }
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def run_plainly(model: onnx.ModelProto, feeds: Iterable[Mapping[str, Array]]) -> list[list[Array]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return [session.run(None, feed) for feed in feeds]
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(
            f"ONNX Runtime cannot run the predictor on the input described; check the "
            f"description, and that it was exported in float32. It said: {error}"
        ) from None


def prune(model: onnx.ModelProto) -> None:
    """Drop whatever the outputs don't need, and the notes, which may hold a machine's paths."""
    graph = model.graph
    needed, nodes = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    constants = [tensor for tensor in graph.initializer if tensor.name in needed]
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.node.extend(reversed(nodes))
    graph.initializer.extend(constants)
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
