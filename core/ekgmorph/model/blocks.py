"""Splitting a batch into blocks that fit the cache, one thread to a block."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import threadpoolctl

Result = TypeVar("Result")

_CPU_BLOCK = 512
_GPU_BLOCK = 8192
_SMALLEST_SHARE = 16


class Blocks:
    """Runs a function over the rows of a batch, halving the block when memory runs out."""

    def __init__(self, device: str = "cpu", threads: int = 1) -> None:
        self.size = _GPU_BLOCK if "cuda" in device else _CPU_BLOCK
        self.threads = threads if device == "cpu" else 1

    def map(self, function: Callable[[slice], Result], rows: int, cost: int = 1) -> list[Result]:
        """`cost` is how many beats' worth of memory a row takes."""
        while True:
            try:
                return self._map(function, rows, cost)
            except MemoryError:
                if min(self.size // cost, rows) <= 1:
                    raise
                self.size = min(self.size, rows * cost) // 2

    def _map(self, function: Callable[[slice], Result], rows: int, cost: int) -> list[Result]:
        threads = max(1, min(self.threads, rows, rows * cost // _SMALLEST_SHARE))
        count = min(rows, threads * math.ceil(rows * cost / self.size / threads))
        blocks = [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]
        if rows * cost < _SMALLEST_SHARE:
            return list(map(function, blocks))
        with _ONE_BLAS_THREAD.held():
            if threads == 1:
                return list(map(function, blocks))
            pool = ThreadPoolExecutor(threads)
            try:
                return list(pool.map(function, blocks))
            finally:
                pool.shutdown(cancel_futures=True)


class _BlasLimit:
    """Keeps NumPy's own threads from fighting ours. The setting is global, so users are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None

    @functools.cached_property
    def _controller(self) -> Any:
        return threadpoolctl.ThreadpoolController()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limiter.restore_original_limits()


_ONE_BLAS_THREAD = _BlasLimit()
