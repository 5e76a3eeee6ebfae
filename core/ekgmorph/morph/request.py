"""What to morph toward, and how."""

import math
import numbers
import re

import msgspec
import numpy as np

from ekgmorph.arrays import Floats, Mask
from ekgmorph.errors import InputError
from ekgmorph.model.manifest import Manifest, Outcome
from ekgmorph.morph.directions import DEFAULT_DIRECTION, DIRECTIONS

DEFAULT_FRAMES = 17
MOST_FRAMES = 65

_TARGET_FORMS = "a number, a percentile such as 'p85', 'high' or 'low'"


class MorphRequest(msgspec.Struct, frozen=True):
    """Build one with `make_request`, which validates it against a model."""

    outcome: str
    to: float | str | None
    by: float | None
    frames: int
    direction: str

    def targets(self, outcome: Outcome, start_scores: Floats) -> tuple[Floats, Mask]:
        """Each beat's target as a raw score, and whether it is already at or past it."""
        reference = outcome.predictor.reference
        past = np.zeros(len(start_scores), bool)
        if self.by is not None:
            return outcome.to_score(outcome.to_unit(start_scores) + self.by), past
        if self.to == "high":
            target, past = reference.high, start_scores >= reference.high
        elif self.to == "low":
            target, past = reference.low, start_scores <= reference.low
        elif isinstance(self.to, str):
            target = percentile_score(outcome, self.to)
        else:
            target = float(outcome.to_score(np.array(self.to, np.float64)))
        return np.full(len(start_scores), target), past


def percentile_score(outcome: Outcome, percentile: str) -> float:
    """The raw reference score at a percentile written as `p85`."""
    if not re.fullmatch(r"p\d+(\.\d+)?", percentile) or float(percentile[1:]) > 100:
        raise InputError(f"{percentile!r} is not a percentile; write one from 'p0' to 'p100'")
    percentiles = outcome.predictor.reference.percentiles
    return float(np.interp(float(percentile[1:]), np.arange(101), percentiles))


def make_request(
    manifest: Manifest,
    outcome: str,
    to: float | str | None = None,
    by: float | None = None,
    frames: int = DEFAULT_FRAMES,
    direction: str = DEFAULT_DIRECTION,
) -> MorphRequest:
    described = manifest.outcome(outcome)
    if (to is None) == (by is None):
        raise InputError(f"give exactly one of `to` ({_TARGET_FORMS}) and `by` (a change)")
    if not isinstance(frames, numbers.Integral) or not 2 <= frames <= MOST_FRAMES:
        raise InputError(f"frames is {frames!r}; choose a whole number from 2 to {MOST_FRAMES}")
    if direction not in DIRECTIONS:
        raise InputError(f"unknown direction {direction!r}; use {' or '.join(DIRECTIONS)}")
    if by is not None:
        by = _finite(by, "by", "a number")
        if described.kind == "binary" and not -1 < by < 1:
            raise InputError(f"by is {by:g}, but {outcome} is a probability; stay within -1 to 1")
    else:
        to = _checked_target(to, outcome, described)
    return MorphRequest(outcome, to, by, int(frames), direction)


def normal_target(to: object) -> float | str:
    """A number, even if it came as text, or else a word in lower case."""
    word = to.strip().lower() if isinstance(to, str) else ""
    if word in ("high", "low") or word.startswith("p"):
        return word
    return _finite(to, "the target", _TARGET_FORMS)


def _checked_target(to: object, name: str, outcome: Outcome) -> float | str:
    value = normal_target(to)
    if isinstance(value, str):
        if value.startswith("p"):
            percentile_score(outcome, value)
        return value
    if outcome.kind == "binary" and not 0 < value < 1:
        raise InputError(
            f"the target {value:g} is impossible: {name} is a probability, so choose a value "
            "strictly between 0 and 1, or 'high' or 'low'"
        )
    return value


def _finite(value: object, what: str, forms: str) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} is {value!r}; give {forms}")
    return number
