"""Everything that a run or a job is to do to its inputs."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ekgmorph.beats.rows import BeatRows, Cutting
from ekgmorph.errors import InputError
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.manifest import Manifest, Outcome
from ekgmorph.model.networks import Networks
from ekgmorph.model.strips import NO_STRIPS
from ekgmorph.morph.request import Course, MorphRequest, check_request, percentile_score


class Options(msgspec.Struct, frozen=True):
    """What a caller asks for, not yet checked against a model."""

    outcomes: tuple[str, ...]
    course: Course
    every_beat: bool = False
    cohort: str = ""


class Plan(msgspec.Struct, frozen=True):
    model_digest: str
    options: Options

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.options.outcomes

    @property
    def requests(self) -> list[MorphRequest]:
        return [self.options.course.request(outcome) for outcome in self.outcomes]

    @property
    def scored(self) -> tuple[str, ...]:
        """The outcomes that move, and those that are held."""
        return *self.outcomes, *self.options.course.hold

    def cutting(self, bundle: Bundle) -> Cutting:
        takes_strips = any(map(bundle.manifest.takes_strip, self.scored))
        strips = bundle.manifest.strips if takes_strips else NO_STRIPS
        return Cutting(bundle.spec, self.options.every_beat, strips)

    def select(self, networks: Networks, beats: BeatRows) -> list[BeatRows]:
        """For each request, the rows in its cohort. Failed rows stay, to give their reasons."""
        if not (cohort := self.options.cohort):
            return [beats] * len(self.outcomes)
        outcomes = [networks.manifest.outcomes[name] for name in self.outcomes]
        strips = networks.strips_for(self.outcomes, len(beats), beats.strips)
        scores = networks.score(beats.signal, [own.predictor.head for own in outcomes], strips)
        selections = []
        for outcome, column in zip(outcomes, scores.T, strict=True):
            lowest, highest = _cohort_bounds(outcome, cohort)
            selections.append(beats[np.flatnonzero(~((column < lowest) | (column >= highest)))])
        return selections


def make_plan(manifest: Manifest, digest: str, options: Options) -> Plan:
    if not options.outcomes:
        raise InputError(f"no outcome was given; this model has {', '.join(manifest.outcomes)}")
    outcomes, cohort = tuple(dict.fromkeys(options.outcomes)), options.cohort
    if len(outcomes) == 1 and outcomes[0] in options.course.hold:
        raise InputError(f"{outcomes[0]} cannot both move and be held; take it out of `hold`")
    cohort = cohort.lower().replace(" ", "")
    plan = Plan(digest, msgspec.structs.replace(options, outcomes=outcomes, cohort=cohort))
    for request in plan.requests:
        check_request(manifest, request)
        if cohort:
            _cohort_bounds(manifest.outcomes[request.outcome], cohort)
    return plan


def pick_outcome(outcomes: Sequence[str], wanted: str | None) -> str:
    """`wanted`, which may be left out if there is only one."""
    if wanted in outcomes or (not wanted and len(outcomes) == 1):
        return wanted or outcomes[0]
    problem = f"there are no morphs for {wanted!r}" if wanted else "there are several outcomes"
    raise InputError(f"{problem}; set `outcome` to one of {', '.join(outcomes)}")


def _cohort_bounds(outcome: Outcome, cohort: str) -> tuple[float, float]:
    ends = cohort.split(":")
    if len(ends) != 2:
        raise InputError(f"the cohort is {cohort!r}; give two percentiles, such as p10:p20")
    lowest, highest = (percentile_score(outcome.predictor.reference, end) for end in ends)
    first, last = (float(end[1:]) for end in ends)
    if first >= last:
        raise InputError(f"the cohort {cohort!r} is empty; give the lower percentile first")
    # New patients can score beyond any reference patient.
    return -np.inf if first == 0 else lowest, np.inf if last == 100 else highest
