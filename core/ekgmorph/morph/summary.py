"""The morph covariance: how a cohort's beats changed, from first frame to last."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.morph.frames import Frames
from ekgmorph.morph.stepping import STATUSES

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Summary:
    """Of the `count` morphs that reached their target, in float64 millivolts.

    `mean` and `std` are `[leads, samples]`. `eigenvalues` fall, and number `count - 1` at most.
    `components` is `[k, leads, samples]`: unit eigenvectors, each with its largest value positive.
    The mean needs one morph and the rest need two; with fewer they are NaN or empty.
    """

    count: int
    statuses: dict[str, int]
    mean: Floats = field(repr=False)
    std: Floats = field(repr=False)
    eigenvalues: Floats = field(repr=False)
    components: Floats = field(repr=False)

    def leading(self, count: int) -> "Summary":
        """The same, with only the first `count` components."""
        return replace(self, components=self.components[:count].copy())

    def covariance(self) -> Floats:
        """`[leads * samples, leads * samples]`, as `numpy.cov` of the flattened changes."""
        if len(self.components) < len(self.eigenvalues):
            raise InputError(
                f"this summary holds {len(self.components)} of {len(self.eigenvalues)} components; "
                "take the covariance from the summary of the job's result"
            )
        if self.count < 2:
            return np.full((self.mean.size, self.mean.size), np.nan)
        axes = self.components.reshape(len(self.components), -1)
        return (axes.T * self.eigenvalues) @ axes


class SummaryBuilder:
    """Takes morphs in any portions. Holds at most a covariance's worth of memory, and a block."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._size = math.prod(shape)
        self._statuses: Counter[str] = Counter()
        self._pending: list[Floats] = []
        self._pending_rows = 0
        self._count = 0
        self._mean = np.zeros(self._size)
        self._scatter: Floats | None = None

    def add(self, frames: Frames, status: NDArray[np.str_]) -> None:
        for first in range(0, len(frames), _ROWS_AT_ONCE):
            block = status[first : first + _ROWS_AT_ONCE]
            self._statuses.update(block.tolist())
            reached = first + np.flatnonzero(block == "reached")
            self._pending.append(frames.total_change(reached).reshape(len(reached), self._size))
            self._pending_rows += len(reached)
            if self._pending_rows >= self._size:
                self._fold()

    def build(self) -> Summary:
        if self._scatter is None:
            count, mean, variance, eigenvalues, axes = self._from_few_rows()
        else:
            self._fold()
            count, mean = self._count, self._mean
            covariance = self._scatter / (count - 1)
            eigenvalues, vectors = np.linalg.eigh(covariance)
            variance, eigenvalues, axes = np.diag(covariance), eigenvalues[::-1], vectors.T[::-1]
        rank = max(0, count - 1)
        axes = axes[:rank]
        signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
        return Summary(
            count,
            {status: self._statuses[status] for status in STATUSES},
            mean.reshape(self._shape),
            np.sqrt(variance).reshape(self._shape),
            eigenvalues[:rank].clip(min=0),
            (axes * signs[:, None]).reshape(len(axes), *self._shape),
        )

    def _fold(self) -> None:
        """Merge the pending rows into the running mean and scatter (Chan, Golub and LeVeque)."""
        if not self._pending_rows:
            return
        rows = np.concatenate(self._pending)
        self._pending, self._pending_rows = [], 0
        mean = rows.mean(axis=0)
        total = self._count + len(rows)
        shift = mean - self._mean
        rows = np.vstack([rows - mean, shift * math.sqrt(self._count * len(rows) / total)])
        if self._scatter is None:
            self._scatter = np.zeros((self._size, self._size))
        self._scatter += rows.T @ rows
        self._mean = self._mean + shift * (total - self._count) / total
        self._count = total

    def _from_few_rows(self) -> tuple[int, Floats, Floats, Floats, Floats]:
        """With fewer rows than values, an SVD of the rows is far cheaper than the covariance."""
        rows = np.concatenate([np.empty((0, self._size)), *self._pending])
        unknown = np.full(self._size, np.nan)
        if len(rows) < 2:
            return len(rows), rows[0] if len(rows) else unknown, unknown, np.empty(0), rows[:0]
        mean = rows.mean(axis=0)
        _, singular, axes = np.linalg.svd(rows - mean, full_matrices=False)
        return len(rows), mean, rows.var(axis=0, ddof=1), singular**2 / (len(rows) - 1), axes
