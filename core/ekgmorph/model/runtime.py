"""The ONNX Runtime executors, with no silent fallback."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping

import numpy as np
import onnxruntime

from ekgmorph.arrays import Floats
from ekgmorph.errors import DeviceError, Error
from ekgmorph.model.executor import Graph, Step, Value

# `import ekgmorph` turns it off at the root, but the caller may have imported ONNX Runtime first.
onnxruntime.disable_telemetry_events()

_CUDA = "CUDAExecutionProvider"
_OUT_OF_MEMORY = re.compile(r"failed to allocate|out of memory|bad_alloc|ALLOC_FAILED", re.I)
# The ONNX graph `c = Add(a, b)`. It is spelled out because serving doesn't install `onnx`.
_ADD = (
    b'\x08\x08:4\n\x0e\n\x01a\n\x01b\x12\x01c"\x03Add\x12\x01g'
    b"Z\t\n\x01a\x12\x04\n\x02\x08\x01Z\t\n\x01b\x12\x04\n\x02\x08\x01"
    b"b\t\n\x01c\x12\x04\n\x02\x08\x01B\x04\n\x00\x10\x12"
)


class _Session:
    def __init__(self, serialized: bytes, device: str, *, is_bound: bool) -> None:
        self._session = _open_session(serialized, device)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._place = _place(device) if is_bound else None
        batch = next(iter(self._session.get_inputs()[0].shape), None)
        self.fixed_batch = batch if isinstance(batch, int) else 0

    def run(self, feed: Mapping[str, Value]) -> list[Value]:
        if not self._place:
            return list(self._session.run(self._outputs, feed))
        binding = self._session.io_binding()
        for name, value in feed.items():
            binding.bind_ortvalue_input(name, value)
        for name in self._outputs:
            binding.bind_output(name, *self._place)
        self._session.run_with_iobinding(binding)
        return list(binding.get_outputs())


class OnnxExecutor:
    """On `cpu` or `cuda:N`. A call on the CPU uses one core.

    With `keeps_state`, as on a GPU, values pass between graphs by I/O binding, and not as arrays.
    """

    def __init__(self, device: str, *, keeps_state: bool = False) -> None:
        self.device, self.keeps_state = device, keeps_state or device != "cpu"
        self._sum = Graph(_ADD, self)

    def open(self, serialized: bytes) -> _Session:
        return _Session(serialized, self.device, is_bound=self.keeps_state)

    def put(self, array: Floats) -> Value:
        array = np.ascontiguousarray(array, np.float32)
        if not self.keeps_state:
            return array
        return onnxruntime.OrtValue.ortvalue_from_numpy(array, *_place(self.device))

    def get(self, value: Value) -> Floats:
        array: Floats = value.numpy() if self.keeps_state else value
        return array

    def add(self, first: Value, second: Value) -> Value:
        if self.keeps_state:
            return self._sum.session.run({"a": first, "b": second})[0]
        return np.add(first, second, out=first)

    def repeating(self, step: Step) -> Step:
        return step

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other base
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError(f"{self.device} ran out of memory") from error
            raise DeviceError(f"ONNX Runtime failed on {self.device}: {error}") from error


def cpu_graph(serialized: bytes) -> Graph:
    return Graph(serialized, OnnxExecutor("cpu"))


def has_cuda_provider() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def _place(device: str) -> tuple[str, int]:
    kind, _, index = device.partition(":")
    return kind, int(index or 0)


@functools.cache
def _load_cuda_libraries() -> None:
    if has_cuda_provider():
        onnxruntime.preload_dlls()


def _open_session(serialized: bytes, device: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Blocks of beats on separate threads scale better than threads inside such small operators.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # The batch shrinks as morphs finish, and a memory plan would be kept for every size.
    options.enable_mem_pattern = False
    if device == "cpu":
        try:
            return onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise DeviceError(f"ONNX Runtime cannot load a graph: {error}") from error

    advice = "install ekgmorph[cuda], or use the device cpu"
    _load_cuda_libraries()
    if not has_cuda_provider():
        raise DeviceError(f"this build of ONNX Runtime has no CUDA provider; {advice}")
    # TF32 keeps 10 bits of mantissa, too few for results that match the CPU's. An exhaustive
    # search for convolution kernels would run again for every batch size.
    settings = {"device_id": device[5:], "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
    try:
        session = onnxruntime.InferenceSession(
            serialized, options, [(_CUDA, settings)], enable_fallback=False
        )
    except Exception as error:
        raise DeviceError(f"ONNX Runtime cannot use {device} ({error}); {advice}") from error
    if _CUDA not in session.get_providers():
        raise DeviceError(f"ONNX Runtime could not load its CUDA libraries; {advice}")
    return session
