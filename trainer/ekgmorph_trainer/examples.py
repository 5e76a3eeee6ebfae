"""Labelled arrays that may be larger than memory, and shuffled batches of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ekgmorph.arrays import Floats, Ints

# The most that is read, shuffled and held at once.
BUFFER_BYTES = 256 * 2**20

Batch = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Examples:
    """Rows `rows[i]` of each of `shards`: an array `[n, *shape]`, or a `.npy` file of one.

    `labels` is `[examples, outcomes]` in the same order, with NaN for a blank.
    """

    shards: Sequence[Floats | Path]
    rows: Sequence[Ints]
    labels: Floats
    shape: tuple[int, ...]

    @classmethod
    def of_arrays(cls, inputs: Floats, labels: Floats) -> "Examples":
        return cls([inputs], [np.arange(len(inputs))], labels, inputs.shape[1:])

    def __len__(self) -> int:
        return len(self.labels)

    def with_labels(self, labels: Floats) -> "Examples":
        return replace(self, labels=labels)

    def in_order(self, size: int, device: torch.device) -> Iterator[Batch]:
        for inputs, labels in self._buffers(np.arange(len(self.shards))):
            for first in range(0, len(labels), size):
                yield _tensors(inputs[first : first + size], labels[first : first + size], device)

    def shuffled(
        self, size: int, rng: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        """`len(self) // size` full batches. Shards are shuffled, then rows within each buffer."""
        spare = (np.empty((0, *self.shape), np.float32), self.labels[:0])
        for buffer in self._buffers(rng.permutation(len(self.shards))):
            arrays = [np.concatenate(pair) for pair in zip(spare, buffer, strict=True)]
            order = rng.permutation(len(arrays[0]))
            used = len(order) - len(order) % size
            spare = (arrays[0][order[used:]], arrays[1][order[used:]])
            inputs, labels = _tensors(arrays[0], arrays[1], device)
            for batch in torch.from_numpy(order[:used].reshape(-1, size)).to(device):
                yield inputs[batch], labels[batch]

    def sampled(self, seed: int) -> "Examples":
        """Examples drawn evenly from all shards, as many as fit in a buffer."""
        rng = np.random.default_rng(seed)
        share = min(1.0, self._buffer_rows / len(self))
        sizes = list(map(len, self.rows))
        chosen = [np.sort(rng.choice(n, math.ceil(share * n), replace=False)) for n in sizes]
        starts = np.cumsum([0, *sizes[:-1]])
        labels = self.labels[np.concatenate([a + b for a, b in zip(starts, chosen, strict=True)])]
        rows = [own[picked] for own, picked in zip(self.rows, chosen, strict=True)]
        return replace(self, rows=rows, labels=labels)

    def whole(self) -> Floats:
        """Every input, in memory at once."""
        return np.concatenate([self._read(index, rows) for index, rows in enumerate(self.rows)])

    @property
    def _buffer_rows(self) -> int:
        return max(1, BUFFER_BYTES // (4 * (math.prod(self.shape) + self.labels.shape[1])))

    def _read(self, index: int, rows: Ints) -> Floats:
        shard = self.shards[index]
        # Mapped afresh each time, so that the pages read don't stay in this process.
        array = np.load(shard, mmap_mode="r") if isinstance(shard, Path) else shard
        return np.asarray(array[rows], np.float32)

    def _buffers(self, shard_order: Ints) -> Iterator[tuple[Floats, Floats]]:
        starts = np.cumsum([0, *map(len, self.rows)])
        inputs, labels, held = [], [], 0
        for index in shard_order:
            for first in range(0, len(self.rows[index]), self._buffer_rows):
                rows = self.rows[index][first : first + self._buffer_rows]
                inputs.append(self._read(index, rows))
                labels.append(self.labels[starts[index] + first :][: len(rows)])
                held += len(rows)
                if held >= self._buffer_rows:
                    yield np.concatenate(inputs), np.concatenate(labels)
                    inputs, labels, held = [], [], 0
        if held:
            yield np.concatenate(inputs), np.concatenate(labels)


@dataclass(frozen=True)
class Splits:
    """No patient is in two parts. `fingerprint` changes whenever the data do."""

    train: Examples
    validation: Examples
    calibration: Examples
    fingerprint: str


def _tensors(inputs: Floats, labels: Floats, device: torch.device) -> Batch:
    return (
        torch.as_tensor(inputs, dtype=torch.float32, device=device),
        torch.as_tensor(labels, dtype=torch.float32, device=device),
    )
