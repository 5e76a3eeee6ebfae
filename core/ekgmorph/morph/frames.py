"""Frames, decoded from latent paths only when they are asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.model.executor import Graph
from ekgmorph.morph.keeping import Keep, keep_nothing

# Stored with results, so that a later rule cannot change what an old folder shows.
FRAME_RULE = "start + keep(decode(latent) - decode(first latent))"

_DECODED_AT_ONCE = 2048


class Frames(np.lib.mixins.NDArrayOperatorsMixin):
    """Acts as a read-only float32 array `[n, frames, *shape]`.

    Indexing decodes only what it selects; any other use decodes everything.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self, starts: Floats, latents: Floats, decoder: Graph, keep: Keep = keep_nothing
    ) -> None:
        self._keep = keep
        self._starts = starts
        self._latents = latents
        self._decoder = decoder
        self.shape: tuple[int, ...] = (*latents.shape[:2], *starts.shape[1:])
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Floats]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Frames(shape={self.shape})"

    def __getitem__(self, key: Any) -> Any:
        parts = list(key) if isinstance(key, tuple) else [key]
        if any(p is None or p is Ellipsis or np.ndim(p) > 1 for p in parts[:2]):
            return self._decode(np.arange(len(self)), np.arange(self.shape[1]))[key]
        parts += [slice(None)] * (2 - len(parts))
        chosen = [np.arange(size)[part] for size, part in zip(self.shape[:2], parts, strict=False)]
        # Index the decoded block in the same style, so that NumPy's own rules shape the answer.
        local = [
            part if isinstance(part, slice) else np.arange(np.size(part)).reshape(np.shape(part))
            for part in (
                slice(None) if isinstance(p, slice) else c
                for p, c in zip(parts, chosen, strict=False)
            )
        ]
        return self._decode(*map(np.atleast_1d, chosen))[(*local, *parts[2:])]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(out, Frames) for out in keywords.get("out", ())):
            raise TypeError("frames are read-only; take a copy with numpy.array(frames)")
        arrays = (np.asarray(x) if isinstance(x, Frames) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def total_change(self, rows: Ints) -> Floats:
        """Last frame minus first, in float64, for the morphs at `rows`."""
        change: Floats = self[rows, -1].astype(np.float64) - self._starts[rows]
        return change

    def _decode(self, rows: Any, frames: Any) -> Floats:
        decoded = np.empty((len(rows), len(frames), *self.shape[2:]), np.float32)
        with_first = np.concatenate([[0], frames])
        step = max(1, _DECODED_AT_ONCE // len(with_first))
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            latents = self._latents[np.ix_(block, with_first)]
            (beats,) = self._decoder(latent=latents.reshape(-1, latents.shape[2]))
            beats = beats.reshape(*latents.shape[:2], *self.shape[2:])
            change = self._keep(beats[:, 1:] - beats[:, :1])
            change[(latents[:, 1:] == latents[:, :1]).all(axis=2)] = 0
            np.add(self._starts[block][:, None], change, out=decoded[first : first + step])
        return decoded
