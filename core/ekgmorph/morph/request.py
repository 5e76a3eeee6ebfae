"""What to morph toward, and how."""

import math
import numbers
import re

import msgspec
import numpy as np

from ekgmorph.arrays import Floats, Mask
from ekgmorph.errors import InputError
from ekgmorph.leads import canonical_lead, lead_weights
from ekgmorph.model.manifest import Manifest, Outcome, Reference
from ekgmorph.spec import BeatSpec

DIRECTIONS = ("population", "gradient", "riemannian")
DEFAULT_DIRECTION = "population"
DEFAULT_FRAMES = 17
MOST_FRAMES = 65

_TARGET_FORMS = "a number, a percentile such as 'p85', 'high' or 'low'"


class Course(msgspec.Struct, frozen=True, kw_only=True):
    """Where a morph goes and how, whatever the outcome. `keep_ms` counts from the QRS."""

    to: float | str | None = None
    by: float | None = None
    frames: int = DEFAULT_FRAMES
    direction: str = DEFAULT_DIRECTION
    hold: tuple[str, ...] = ()
    keep_leads: tuple[str, ...] = ()
    keep_ms: tuple[float, float] | None = None

    def request(self, outcome: str) -> "MorphRequest":
        course = {name: getattr(self, name) for name in Course.__struct_fields__}
        return MorphRequest(outcome=outcome, **course)


class MorphRequest(Course, frozen=True, kw_only=True):
    outcome: str

    @property
    def held(self) -> list[str]:
        """When several outcomes are morphed, each is held while the others move."""
        return [name for name in self.hold if name != self.outcome]

    def targets(
        self, outcome: Outcome, reference: Reference, start_scores: Floats
    ) -> tuple[Floats, Mask]:
        """Each beat's target as a raw score, and whether it is already at or past it."""
        past = np.zeros(len(start_scores), bool)
        if self.by is not None:
            return outcome.to_score(outcome.to_unit(start_scores) + self.by), past
        if self.to == "high":
            target, past = reference.high, start_scores >= reference.high
        elif self.to == "low":
            target, past = reference.low, start_scores <= reference.low
        elif isinstance(self.to, str):
            target = percentile_score(reference, self.to)
        else:
            target = float(outcome.to_score(np.array(self.to, np.float64)))
        return np.full(len(start_scores), target), past


def percentile_score(reference: Reference, percentile: str) -> float:
    """The raw reference score at a percentile written as `p85`."""
    if not re.fullmatch(r"p\d+(\.\d+)?", percentile) or float(percentile[1:]) > 100:
        raise InputError(f"{percentile!r} is not a percentile; write one from 'p0' to 'p100'")
    _require_patients(reference, percentile)
    return float(np.interp(float(percentile[1:]), np.arange(101), reference.percentiles))


def normal_course(
    to: object = None,
    by: object = None,
    frames: object = DEFAULT_FRAMES,
    direction: str = DEFAULT_DIRECTION,
    hold: object = (),
    keep_leads: object = (),
    keep_ms: object = None,
) -> Course:
    """What a caller gave, in one spelling, and checked as far as it can be without a model."""
    if (to is None) == (by is None):
        raise InputError(f"give exactly one of `to` ({_TARGET_FORMS}) and `by` (a change)")
    if not isinstance(frames, numbers.Integral) or not 2 <= int(frames) <= MOST_FRAMES:
        raise InputError(f"frames is {frames!r}; choose a whole number from 2 to {MOST_FRAMES}")
    if direction not in DIRECTIONS:
        raise InputError(f"unknown direction {direction!r}; use {', '.join(DIRECTIONS)}")
    return Course(
        to=None if to is None else _normal_target(to),
        by=None if by is None else _finite(by, "by", "a number"),
        frames=int(frames),
        direction=direction,
        hold=listed_names(hold),
        keep_leads=tuple(dict.fromkeys(map(canonical_lead, listed_names(keep_leads)))),
        keep_ms=None if keep_ms is None else _window(keep_ms),
    )


def listed_names(names: object) -> tuple[str, ...]:
    """From a sequence or from one string, in either of which commas may separate them."""
    try:
        joined = names if isinstance(names, str) else ",".join(names or ())  # type: ignore[arg-type]
    except TypeError:
        raise InputError(f"{names!r} is not a list of names; give text") from None
    return tuple(dict.fromkeys(filter(None, map(str.strip, joined.split(",")))))


def check_request(manifest: Manifest, request: MorphRequest) -> None:
    name, to, by = request.outcome, request.to, request.by
    outcome = manifest.outcome(name)
    for held in request.hold:
        manifest.outcome(held)
    if isinstance(to, str) and to.startswith("p"):
        percentile_score(outcome.predictor.reference, to)
    elif isinstance(to, str):
        _require_patients(outcome.predictor.reference, to)
    elif outcome.kind == "binary" and by is not None and not -1 < by < 1:
        raise InputError(f"by is {by:g}, but {name} is a probability; stay within -1 to 1")
    elif outcome.kind == "binary" and to is not None and not 0 < to < 1:
        raise InputError(
            f"the target {to:g} is impossible: {name} is a probability, so choose a value "
            "strictly between 0 and 1, or 'high' or 'low'"
        )
    if request.keep_leads or request.keep_ms:
        _check_kept(request, manifest.spec)


def _require_patients(reference: Reference, target: str) -> None:
    if not reference.count:
        raise InputError(
            f"{target!r} needs the scores of real patients, and this outcome was imported without "
            "any; import it again with --data, or give a number or a change"
        )


def _check_kept(request: MorphRequest, spec: BeatSpec | None) -> None:
    if not spec:
        raise InputError("this model is not of EKG beats, so it has no leads or times to keep")
    if unknown := [lead for lead in request.keep_leads if lead not in spec.all_leads]:
        raise InputError(
            f"cannot keep lead {', '.join(unknown)}; this model has {', '.join(spec.all_leads)}"
        )
    first, last = (1000 * spec.times_s[[0, -1]]).round(6)
    start, end = request.keep_ms or (0, 0)
    if end < first or start > last:
        raise InputError(
            f"the time to keep, {start:g} to {end:g} ms, is outside the beat; choose from "
            f"{first:g} to {last:g} ms, where 0 is the middle of the QRS"
        )
    every_lead = request.keep_leads and len(spec.leads) == np.linalg.matrix_rank(
        lead_weights(spec.leads, request.keep_leads)
    )
    if every_lead or (start <= first and end >= last):
        raise InputError("the whole beat would be kept, so nothing could move; keep less")


def _normal_target(to: object) -> float | str:
    """A number, even if it came as text, or else a word in lower case."""
    word = to.strip().lower() if isinstance(to, str) else ""
    if word in ("high", "low") or word.startswith("p"):
        return word
    return _finite(to, "the target", _TARGET_FORMS)


def _window(window: object) -> tuple[float, float]:
    ends = window.split(":") if isinstance(window, str) else np.ravel(window).tolist()  # type: ignore[call-overload]
    forms = "a start and a later end, in ms from the middle of the QRS"
    times = [_finite(end, "a time to keep", forms) for end in ends]
    if len(times) != 2 or times[0] >= times[1]:
        raise InputError(f"the time to keep is {window!r}; give {forms}")
    return times[0], times[1]


def _finite(value: object, what: str, forms: str) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} is {value!r}; give {forms}")
    return number
