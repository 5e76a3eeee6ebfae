"""The PyTorch executor. On a GPU it records each step as a CUDA graph, and replays it."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ekgmorph.arrays import Floats
from ekgmorph.errors import DeviceError, Error
from ekgmorph.model.executor import Step
from ekgmorph.torch_runtime.session import TorchSession

_WARM_UPS = 2


class TorchExecutor:
    """`device` is `torch:cpu` or `torch:cuda:N`. In float64 it is a reference for the others."""

    keeps_state = True

    def __init__(self, device: str, dtype: torch.dtype = torch.float32) -> None:
        self.device, self._dtype = device, dtype
        self._device = torch.device(device.removeprefix("torch:"))
        if self._device.type == "cuda" and not torch.cuda.is_available():
            raise DeviceError(
                "this build of PyTorch has no CUDA; install one, or use the device cpu"
            )

    def open(self, serialized: bytes) -> TorchSession:
        return TorchSession(serialized, self._device, self._dtype)

    def put(self, array: Floats) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=self._dtype, device=self._device)

    def get(self, value: Tensor) -> Floats:
        return value.to("cpu", torch.float32).numpy()

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def repeating(self, step: Step) -> Step:
        return _Replayed(step, self._device) if self._device.type == "cuda" else step

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        if self._device.type == "cuda":
            # TF32 keeps 10 bits of mantissa, too few for results that match the CPU's. The flags
            # are the whole process's, so restoring them could switch it on under another thread.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"{self.device} ran out of memory") from error
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise DeviceError(f"PyTorch failed on {self.device}: {error}") from error


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class _Replayed:
    """A recording for each batch size, which costs one launch where the step costs hundreds."""

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._recordings: dict[int, _Recording] = {}
        self._lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with self._lock, torch.cuda.device(self._device):
            if (size := len(inputs[0])) not in self._recordings:
                self._recordings[size] = self._record([tensor.clone() for tensor in inputs])
            recording = self._recordings[size]
            for slot, tensor in zip(recording.inputs, inputs, strict=True):
                slot.copy_(tensor)
            recording.graph.replay()
            return [tensor.clone() for tensor in recording.outputs]

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):
                self._step(*inputs)
        torch.cuda.current_stream().wait_stream(side)
        # Outputs are copied at once, so recordings can share their working memory.
        pool = next((own.graph.pool() for own in self._recordings.values()), None)
        # A worker's other threads ask the driver about memory meanwhile.
        with torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self._step(*inputs))
