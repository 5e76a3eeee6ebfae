"""One ONNX graph as a sequence of PyTorch calls."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ekgmorph.torch_runtime.operators import PLAIN_FROM, Operator, operator

# Larger constants are weights. Smaller ones may be sizes, so they start on the host.
_LARGEST_ON_HOST = 16


class _Call(NamedTuple):
    operator: Operator
    inputs: list[str]
    plain_from: int
    attributes: dict[str, Any]
    outputs: list[str]
    last_reader_of: list[str]


class TorchSession:
    """Sizes are worked out on the host, so a run never waits for the device and can be recorded."""

    def __init__(self, serialized: bytes, device: torch.device, dtype: torch.dtype) -> None:
        graph = onnx.load_from_string(serialized).graph
        self.fixed_batch = max(0, graph.input[0].type.tensor_type.shape.dim[0].dim_value)
        self._device, self._dtype = device, dtype
        self._outputs = [value.name for value in graph.output]
        self._moved: dict[object, Tensor] = {}
        self._constants = {x.name: self._tensor(x) for x in graph.initializer}
        self._calls: list[_Call] = []
        read_later = {"", *self._outputs}
        for node in reversed(graph.node):
            attributes = self._attributes(node)
            if node.op_type == "Constant":
                self._constants[node.output[0]] = self._tensor(*attributes.values())
                continue
            inputs, last = list(node.input), list(set(node.input) - read_later)
            read_later.update(inputs)
            plain_from = PLAIN_FROM.get(node.op_type, len(inputs))
            call = _Call(
                operator(node.op_type), inputs, plain_from, attributes, [*node.output], last
            )
            self._calls.insert(0, call)

    def run(self, feed: Mapping[str, Tensor]) -> list[Tensor]:
        values: dict[str, Any] = {"": None, **self._constants, **feed}
        for call in self._calls:
            given = [values[name] for name in call.inputs]
            tensors, plain = given[: call.plain_from], given[call.plain_from :]
            if self._device.type != "cpu" and any(x is not None and not x.is_cpu for x in tensors):
                tensors = [x if x is None else self._on_device(x) for x in tensors]
            numbers = (x if x is None else x.tolist() for x in plain)
            made = call.operator(*tensors, *numbers, **call.attributes)
            values.update(zip(call.outputs, made if type(made) is tuple else [made], strict=False))
            for name in call.last_reader_of:
                del values[name]
        return [values[name] for name in self._outputs]

    def _on_device(self, tensor: Tensor) -> Tensor:
        """Each value is copied once: a recording cannot hold a copy from the host."""
        if not tensor.is_cpu:
            return tensor
        # A broadcast constant is as large as a batch, so only what it repeats is kept.
        core = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
        key = core.dtype, core.shape, core.numpy().tobytes()
        if key not in self._moved:
            self._moved[key] = core.to(self._device)
        return self._moved[key].expand(tensor.shape)

    def _tensor(self, value: Any) -> Tensor:
        array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        tensor = torch.from_numpy(np.array(array))
        if not tensor.is_floating_point():
            return tensor
        is_weight = tensor.numel() > _LARGEST_ON_HOST
        return tensor.to(self._device if is_weight else "cpu", self._dtype)

    def _attributes(self, node: onnx.NodeProto) -> dict[str, Any]:
        values = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Cast":
            wanted = np.zeros((), helper.tensor_dtype_to_np_dtype(values["to"]))
            values["to"] = self._tensor(wanted).dtype
        elif node.op_type == "ConstantOfShape":
            values["value"] = self._tensor(values.get("value", 0.0))
        return {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}
