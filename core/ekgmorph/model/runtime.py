"""ONNX Runtime sessions on a named device, with no silent fallback."""

import functools
import re
import threading

import numpy as np
import onnxruntime

from ekgmorph.arrays import Floats
from ekgmorph.errors import DeviceError, InputError
from ekgmorph.model.cuda import cuda_device_count

# `import ekgmorph` turns it off at the root, but the caller may have imported ONNX Runtime first.
onnxruntime.disable_telemetry_events()

_CUDA = "CUDAExecutionProvider"
_OUT_OF_MEMORY = re.compile(r"failed to allocate|out of memory|bad_alloc|ALLOC_FAILED", re.I)


def resolve_device(device: str) -> str:
    """`auto`, `cpu`, `cuda` or `cuda:N` as `cpu` or `cuda:N`."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    if device == "cpu" or (device == "auto" and not cuda_device_count()):
        return "cpu"
    index = int(device.partition(":")[2] or 0)
    if index >= cuda_device_count():
        raise DeviceError(
            f"device {device} was asked for, but the NVIDIA driver reports {cuda_device_count()} "
            "CUDA devices; install the driver, or use the device cpu"
        )
    return f"cuda:{index}"


class Graph:
    """One ONNX graph, loaded on first use. Calls are thread-safe and each uses one core."""

    def __init__(self, serialized: bytes, device: str = "cpu") -> None:
        self.serialized = serialized
        self.device = device
        self._session: onnxruntime.InferenceSession | None = None
        self._fixed_batch = 0
        self._loading = threading.Lock()

    def __call__(self, **inputs: Floats) -> list[Floats]:
        with self._loading:
            if self._session is None:
                self._session = _open_session(self.serialized, self.device)
                batch = self._session.get_inputs()[0].shape[0]
                self._fixed_batch = batch if isinstance(batch, int) else 0
        feed = {name: np.ascontiguousarray(value, np.float32) for name, value in inputs.items()}
        return self._run_in_fixed_batches(feed) if self._fixed_batch else self._run(feed)

    def _run_in_fixed_batches(self, feed: dict[str, Floats]) -> list[Floats]:
        """An imported graph may take only the batch size that it was exported with."""
        count, size = len(next(iter(feed.values()))), self._fixed_batch
        batches = np.arange(-(-count // size) * size).clip(max=count - 1).reshape(-1, size)
        parts = [self._run({name: x[rows] for name, x in feed.items()}) for rows in batches]
        return [np.concatenate(output)[:count] for output in zip(*parts, strict=True)]

    def _run(self, feed: dict[str, Floats]) -> list[Floats]:
        assert self._session
        try:
            return list(self._session.run(None, feed))
        except Exception as error:  # ONNX Runtime's errors share no other base
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError(f"{self.device} ran out of memory") from error
            raise DeviceError(f"ONNX Runtime failed on {self.device}: {error}") from error


@functools.cache
def _load_cuda_libraries() -> None:
    if _CUDA in onnxruntime.get_available_providers():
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
    if _CUDA not in onnxruntime.get_available_providers():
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
