"""What a device must offer to run a bundle, and the graphs and probes built on that."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from ekgmorph.arrays import Floats, Ints

Value = Any  # an array on the executor's device
# From a batch's latents, then whatever is fixed for each beat, to its scores and their gradient.
Step = Callable[..., Sequence[Value]]
# Takes points for some rows of the batch, and those rows. Gives the score and its gradient there.
Probe = Callable[[Floats, Ints], tuple[Floats, Floats]]


class Session(Protocol):
    fixed_batch: int  # 0 if any size will do

    def run(self, feed: Mapping[str, Value]) -> Sequence[Value]: ...


class Executor(Protocol):
    device: str
    keeps_state: bool  # whether `put` costs enough to be worth avoiding

    def open(self, serialized: bytes) -> Session: ...

    def put(self, array: Floats) -> Value: ...

    def get(self, value: Value) -> Floats: ...

    def add(self, first: Value, second: Value) -> Value:
        """It may overwrite `first`."""

    def repeating(self, step: Step) -> Step:
        """`step`, prepared for many calls with few batch sizes."""

    def working(self) -> AbstractContextManager[None]:
        """Around all use of the device. Its failures become `MemoryError` and `DeviceError`."""


class Graph:
    """One ONNX graph, loaded on first use. Calls are thread-safe."""

    def __init__(self, serialized: bytes, executor: Executor) -> None:
        self.serialized = serialized
        self._executor = executor
        self._session: Session | None = None
        self._loading = threading.Lock()

    @property
    def session(self) -> Session:
        with self._loading:
            self._session = self._session or self._executor.open(self.serialized)
            return self._session

    def __call__(self, **inputs: Floats) -> list[Floats]:
        with self._executor.working():
            if not (size := self.session.fixed_batch):
                return self._run(inputs)
            # An imported graph may take only the batch size that it was exported with.
            count = len(next(iter(inputs.values())))
            batches = np.arange(-(-count // size) * size).clip(max=count - 1).reshape(-1, size)
            parts = [self._run({name: x[rows] for name, x in inputs.items()}) for rows in batches]
            return [np.concatenate(output)[:count] for output in zip(*parts, strict=True)]

    def _run(self, inputs: Mapping[str, Floats]) -> list[Floats]:
        feed = {name: self._executor.put(array) for name, array in inputs.items()}
        return [self._executor.get(value) for value in self.session.run(feed)]


def stepping_probe(executor: Executor, step: Step, fixed: Sequence[Floats], column: int) -> Probe:
    """`fixed` holds arrays with a row for each beat, which stay on the device between steps.

    There, batches are padded to a power of two, and shrink only when half of the rows are gone.
    """
    held: Ints = np.empty(0, int)
    state: list[Value] = []

    def on_host(latents: Floats, rows: Ints) -> tuple[Floats, Floats]:
        own = fixed if len(rows) == len(fixed[0]) else [array[rows] for array in fixed]
        with executor.working():
            scores, gradient = map(executor.get, step(*map(executor.put, (latents, *own))))
        return scores[:, column], gradient

    def on_device(latents: Floats, rows: Ints) -> tuple[Floats, Floats]:
        nonlocal held, state
        size = 1 << (len(rows) - 1).bit_length()
        with executor.working():
            if len(held) != size or not np.isin(rows, held).all():
                held = np.pad(rows, (0, size - len(rows)), "edge")
                state = [executor.put(array[held]) for array in fixed]
            padded, at = np.zeros((size, latents.shape[1]), np.float32), held.searchsorted(rows)
            padded[at] = latents
            scores, gradient = map(executor.get, step(executor.put(padded), *state))
        return scores[at, column], gradient[at]

    return on_device if executor.keeps_state else on_host
