"""Everything that a run or a job is to do to its inputs."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ekgmorph.beats.rows import BeatRows
from ekgmorph.errors import InputError
from ekgmorph.model.manifest import Manifest, Outcome
from ekgmorph.model.networks import Networks
from ekgmorph.morph.directions import DEFAULT_DIRECTION
from ekgmorph.morph.request import DEFAULT_FRAMES, MorphRequest, make_request, percentile_score


class Options(msgspec.Struct, frozen=True):
    """What a caller asks for, not yet checked against a model."""

    outcomes: tuple[str, ...]
    to: float | str | None = None
    by: float | None = None
    frames: int = DEFAULT_FRAMES
    direction: str = DEFAULT_DIRECTION
    every_beat: bool = False
    cohort: str = ""


class Plan(msgspec.Struct, frozen=True):
    model_digest: str
    requests: tuple[MorphRequest, ...]
    every_beat: bool
    cohort: str

    @property
    def outcomes(self) -> list[str]:
        return [request.outcome for request in self.requests]

    @property
    def options(self) -> Options:
        first = self.requests[0]
        shared = (first.to, first.by, first.frames, first.direction, self.every_beat, self.cohort)
        return Options(tuple(self.outcomes), *shared)

    def select(self, networks: Networks, beats: BeatRows) -> list[BeatRows]:
        """For each request, the rows in its cohort. Failed rows stay, to give their reasons."""
        if not self.cohort:
            return [beats] * len(self.requests)
        outcomes = [networks.manifest.outcomes[name] for name in self.outcomes]
        scores = networks.score(beats.signal, [outcome.predictor.head for outcome in outcomes])
        selections = []
        for outcome, column in zip(outcomes, scores.T, strict=True):
            lowest, highest = _cohort_bounds(outcome, self.cohort)
            selections.append(
                beats.take(np.flatnonzero(~((column < lowest) | (column >= highest))))
            )
        return selections


def make_plan(manifest: Manifest, digest: str, options: Options) -> Plan:
    if not options.outcomes:
        raise InputError(f"no outcome was given; this model has {', '.join(manifest.outcomes)}")
    requests = tuple(
        make_request(manifest, name, options.to, options.by, options.frames, options.direction)
        for name in dict.fromkeys(options.outcomes)
    )
    cohort = options.cohort.lower().replace(" ", "")
    if cohort:
        _cohort_bounds(manifest.outcomes[requests[0].outcome], cohort)
    return Plan(digest, requests, options.every_beat, cohort)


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
    lowest, highest = (percentile_score(outcome, end) for end in ends)
    first, last = (float(end[1:]) for end in ends)
    if first >= last:
        raise InputError(f"the cohort {cohort!r} is empty; give the lower percentile first")
    # New patients can score beyond any reference patient.
    return -np.inf if first == 0 else lowest, np.inf if last == 100 else highest
