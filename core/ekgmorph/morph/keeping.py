"""Keeping chosen leads, or a stretch of time, as they were."""

from collections.abc import Callable

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.leads import lead_weights
from ekgmorph.morph.request import MorphRequest
from ekgmorph.spec import BeatSpec

# Part of the frame rule: stored results would show other frames if this changed.
_FADE_MS = 30

# Takes a change, `[..., leads, samples]`, to the part of it that is allowed. It is symmetric, so
# it does the same for a gradient.
Keep = Callable[[Floats], Floats]


def keep_nothing(change: Floats) -> Floats:
    return change


def keep_for(request: MorphRequest, spec: BeatSpec | None) -> Keep:
    if not spec or not (request.keep_leads or request.keep_ms):
        return keep_nothing
    # A projection rather than a mask, since keeping III ties I to II.
    kept = lead_weights(spec.leads, request.keep_leads).astype(np.float64)
    free = (np.eye(len(spec.leads)) - np.linalg.pinv(kept) @ kept).round(12).astype(np.float32)
    allowed = np.ones(spec.samples, np.float32)
    if request.keep_ms:
        times_ms = 1000 * spec.times_s
        outside_ms = np.maximum(request.keep_ms[0] - times_ms, times_ms - request.keep_ms[1])
        allowed[:] = np.sin(np.pi / 2 * (outside_ms.round(6) / _FADE_MS).clip(0, 1)) ** 2
    return lambda change: (free @ change) * allowed
