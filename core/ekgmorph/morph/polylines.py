"""Latent paths as the ends of their steps, which are far fewer than their frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats

_FRAMES_IN_CACHE = 512


class Polylines(NamedTuple):
    """A frame whose place is 2.25 lies a quarter of the way from point 2 to point 3."""

    points: Floats  # [points, latents]: each morph's, in order
    places: Floats  # [n, frames], float64

    @classmethod
    def join(cls, parts: Sequence["Polylines"]) -> "Polylines":
        firsts = np.cumsum([0, *(len(part.points) for part in parts)])
        places = [part.places + first for part, first in zip(parts, firsts, strict=False)]
        return cls(np.concatenate([part.points for part in parts]), np.concatenate(places))

    def rows(self, rows: slice) -> "Polylines":
        """With no point that they don't use, since the other rows may be another caller's."""
        places = self.places[rows]
        before = places.astype(int)
        is_used = np.zeros(len(self.points), bool)
        is_used[before] = is_used[before + (places > before)] = True
        return Polylines(self.points[is_used], places - np.cumsum(~is_used)[before])

    def latents(self, out: Floats | None = None) -> Floats:
        """`[n, frames, latents]`."""
        if out is None:
            out = np.empty((*self.places.shape, self.points.shape[1]), np.float32)
        step = max(1, _FRAMES_IN_CACHE // self.places.shape[1])
        for first in range(0, len(out), step):
            self.at(self.places[first : first + step], out[first : first + step])
        return out

    def at(self, places: Floats, out: Floats | None = None) -> Floats:
        before = places.astype(int)
        start = self.points.take(before, axis=0)
        move = self.points.take(before + (places > before), axis=0)
        move -= start
        move *= (places - before).astype(np.float32)[..., None]
        return np.asarray(np.add(start, move, out=out))
