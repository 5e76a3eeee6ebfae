"""Whole strips, for predictors that score more than one beat.

A beat carries the strips of all its bundle's strip predictors in one row of numbers, so that they
are sliced, stored and sent as any other array is.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from ekgmorph.arrays import Floats, Mask

# Complexes are at least 0.2 s apart.
_MOST_COMPLEXES_PER_S = 5


class StripSpec(msgspec.Struct, frozen=True):
    """The first `samples` of a recording, in these leads and at this rate."""

    leads: tuple[str, ...]
    rate_hz: float
    samples: int

    @property
    def complexes(self) -> int:
        return math.ceil(_MOST_COMPLEXES_PER_S * self.samples / self.rate_hz) + 3

    @property
    def width(self) -> int:
        return len(self.leads) * self.samples + 2 * self.complexes


# By the name of the network that takes it.
StripSpecs = Mapping[str, StripSpec]
NO_STRIPS: StripSpecs = {}


class Strips(NamedTuple):
    signal: Floats  # [n, leads, samples]
    complexes_s: Floats  # [n, complexes]: when each QRS falls, then NaN
    changed: Mask  # [n, complexes]: which of them the beat stands for


def strip_width(specs: StripSpecs) -> int:
    return sum(spec.width for spec in specs.values())


def pack_strip(spec: StripSpec, signal: Floats, complexes_s: Floats, changed: Mask) -> Floats:
    rhythm = np.full((2, spec.complexes), np.nan, np.float32)
    count = min(len(complexes_s), spec.complexes)
    rhythm[:, :count] = complexes_s[:count], changed[:count]
    return np.concatenate([signal.ravel(), rhythm.ravel()], dtype=np.float32)


def unpack_strips(rows: Floats, specs: StripSpecs, network: str) -> Strips:
    first = sum(spec.width for name, spec in specs.items() if name < network)
    spec = specs[network]
    signal, complexes_s, changed = np.split(
        rows[:, first : first + spec.width], [-2 * spec.complexes, -spec.complexes], axis=1
    )
    return Strips(signal.reshape(-1, len(spec.leads), spec.samples), complexes_s, changed == 1)
