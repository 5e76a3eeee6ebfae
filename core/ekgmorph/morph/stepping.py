"""Following a direction field until the score reaches its target.

The paper takes small fixed steps. Here each is predicted from the last two points, and corrected
once its end is known. The size of that correction sets the next step's length. Every decision is
per beat, so a result doesn't depend on its batch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.morph.flow import Flow, Slope, norm
from ekgmorph.morph.tracks import Paths, Track

STATUSES = ("reached", "already_there", "out_of_range", "stalled", "failed")
REACHED, ALREADY_THERE, OUT_OF_RANGE, STALLED, FAILED = range(len(STATUSES))

# Lengths are in latent units, where the prior's standard deviation is 1.
_FIRST_REACH = 0.6
_FIRST_REACH_OF_TREND = 1.3  # most of its bend is known beforehand
_LONGEST_REACH = 4.0
_HELD_REACH = 0.3  # held scores drift in proportion to its square
# A ReLU network's heading jumps however short the step, so a step that gains is never made shorter.
_USEFUL_REACH = 0.3
_SHORTEST_REACH = 1e-4
# A last step this short nearly always lands, so its end is first scored without the gradient.
_LANDING_REACH = 0.35
_EDGE = 0.03  # this near the limit of real beats, a morph that heads out stops
_MOST_OVERREACH = 1.5  # a step is sized in score, so its length is known only afterwards
_CORRECTION_PER_STEP = 0.12  # of its length
# Past this the step is taken again, shorter, unless it is too short for that to help.
_MOST_CORRECTION = 0.22
_SHORTEST_REDONE = 0.6
# Neighbouring paths of a trend stay together, so an error there counts for less.
_ERROR_OF_TREND = 0.75
# A step's surprise is how far its gain is from the predicted one, as a share of that.
_SURPRISE_AS_CORRECTION = 0.6
_USEFUL_SURPRISE = 0.8
_FINAL_SLACK = 0.3  # of the tolerance, so that rounding cannot decide a status
_MOST_STEPS = 120


class Field(NamedTuple):
    """Both functions take latent points, and the rows of the batch that they belong to.

    `score` is the cheaper one. It is no use while other scores are held, since they must land too.
    Steps are kept short enough for the frames in them to have no more than `most_doubt`, if given.
    """

    slope: Callable[[Floats, Ints], Slope]
    score: Callable[[Floats, Ints], Floats] | None = None
    knots: Sequence[float] = ()
    most_doubt: float = 0


class _Steps(NamedTuple):
    """The next step of each unfinished morph."""

    row: Ints
    start: Floats
    end: Floats
    travel: Floats  # the part of it that is predicted, and not a correction of the last
    span: Floats  # the score that it should gain
    length: Floats
    reach: Floats  # the length that it was allowed
    at_edge: Mask  # it would leave the range of real beats at once

    def take(self, rows: Ints) -> "_Steps":
        return _Steps._make([column.take(rows, axis=0) for column in self])


@np.errstate(all="ignore")  # what is not finite ends as a status
def follow(
    field: Field,
    start: Floats,
    at_start: Slope,
    targets: Floats,
    *,
    frames: int,
    tolerance: float,
    radius: float,
) -> tuple[Paths, Ints]:
    """Morph `[n, latents]` toward `targets`. Gives their frames, and indices into `STATUSES`."""
    walk = _Walk(field, start, at_start, targets.astype(np.float32), tolerance, radius)
    slope = at_start
    steps, going = walk.first_steps(start, slope)
    for _ in range(_MOST_STEPS):
        walk.land(steps, slope, going)
        if not len(rows := going.nonzero()[0]):
            break
        if len(rows) < len(going):
            steps, slope = steps.take(rows), slope.take(rows)
        steps, slope, going = walk.next_steps(steps, slope, field.slope(steps.end, steps.row))
    return walk.track.paths(frames), walk.status


class _Walk:
    """Plans the steps of a batch, and records where they led."""

    def __init__(
        self,
        field: Field,
        start: Floats,
        at_start: Slope,
        targets: Floats,
        tolerance: float,
        radius: float,
    ) -> None:
        self._field, self._targets, self._tolerance = field, targets, tolerance
        # A beat that starts as an outlier may still move, but not much further out.
        self._limit = np.maximum(radius, 1.1 * norm(start))
        self._longest = _LONGEST_REACH if at_start.restore is None else _HELD_REACH
        self.track = Track(start, at_start.score, targets)
        self.status = np.full(len(start), STALLED)

    def first_steps(self, start: Floats, slope: Slope) -> tuple[_Steps, Mask]:
        """The steps, and which of them are worth taking."""
        row, flow = np.arange(len(start)), Flow(self._field.knots, slope, slope, self._tolerance)
        left = self._targets - slope.score
        first = _FIRST_REACH if slope.trends is None else _FIRST_REACH_OF_TREND
        reach = np.full_like(left, min(first, self._longest))
        span = _first_part(left, norm(flow.ahead(left)) / reach)
        steps = self._plan(row, start, start, flow, span, reach)
        return steps, self._judge(steps, slope, flow)

    def next_steps(self, taken: _Steps, older: Slope, slope: Slope) -> tuple[_Steps, Slope, Mask]:
        """Also gives the slopes where they start, since a step may be taken back."""
        row, flow = taken.row, Flow(self._field.knots, older, slope, self._tolerance)
        corrected, size = self._corrected(taken, slope, flow)
        start, chord, travelled = taken.end, taken.end - taken.start, norm(taken.travel)
        slopes = np.vecdot(chord, older.gradient), np.vecdot(chord, slope.gradient)
        reach, error = self._reach(taken, size, slope.score - older.score, slopes)
        whole = np.isfinite(slope.score + slopes[1])
        was_long = (error > _MOST_CORRECTION) & (travelled > _SHORTEST_REDONE)
        misses = [np.abs(own.score - self._targets[row]) for own in (older, slope)]
        has_lost = (misses[1] > misses[0]) & (slope.restore is None)
        again = (was_long | has_lost) & whole
        self.track.extend(whole & ~again, row, taken.end, slope.score, slopes)
        if again.any():
            # The far end is not wasted: the shorter step is interpolated toward it.
            older, slope = older.where(again, slope), slope.where(again, older)
            flow = Flow(self._field.knots, older, slope, self._tolerance)
            start = np.where(again[:, None], taken.start, start)
            corrected[again] = (taken.end - taken.travel)[again]
            corrected[has_lost] = taken.start[has_lost]
            reach[again] = np.minimum(reach, travelled / 2)[again]

        left = self._targets[row] - slope.score
        span = _first_part(left, np.abs(left / taken.span) * travelled / reach)
        steps = self._plan(row, start, corrected, flow, span, reach)
        going = self._judge(steps, slope, flow)
        self.status[row[~whole]] = FAILED
        return steps, slope, going & whole

    def _reach(
        self, taken: _Steps, correction: Floats, gained: Floats, slopes: tuple[Floats, Floats]
    ) -> tuple[Floats, Floats]:
        """How long the next step may be, and this one's error as a share of its length."""
        surprise = np.abs(gained / taken.span - 1)
        error = np.fmax(correction / taken.length, _SURPRISE_AS_CORRECTION * surprise)
        error *= _ERROR_OF_TREND if self._field.knots else 1
        growth = np.sqrt(_CORRECTION_PER_STEP / error)
        if self._field.most_doubt:
            doubt = np.abs(slopes[0] + slopes[1] - 2 * gained)
            growth = np.fmin(growth, np.cbrt(self._field.most_doubt / doubt))
        least = (surprise < _USEFUL_SURPRISE) * np.float32(_USEFUL_REACH)
        most = np.minimum(3 * taken.reach, self._longest)
        return np.minimum(np.fmax(taken.length * growth, least), most), error

    def _corrected(self, taken: _Steps, slope: Slope, flow: Flow) -> tuple[Floats, Floats]:
        """Where the step should have ended, at the same score, and how far off it was."""
        correction, most = slope.restore, np.full_like(taken.length, _HELD_REACH)
        if correction is None:
            correction, most = flow.behind() - taken.travel, taken.length / 2
            correction -= slope.ascent * np.vecdot(correction, slope.gradient)[:, None]
        size = norm(correction) + 1e-20
        return taken.end + correction * np.minimum(1, most / size)[:, None], size

    def land(self, steps: _Steps, slope: Slope, going: Mask) -> None:
        """Try the short last steps, and clear `going` for those that arrive."""
        is_last = steps.span == self._targets[steps.row] - slope.score
        (at,) = (going & is_last & (steps.length < _LANDING_REACH)).nonzero()
        if not (len(at) and self._field.score):
            return
        row, end = steps.row[at], steps.end[at]
        score = self._field.score(end, row)
        landed = np.abs(score - self._targets[row]) <= _FINAL_SLACK * self._tolerance
        first = np.vecdot(end - steps.start[at], slope.gradient[at])
        of_parabola = first, 2 * (score - slope.score[at]) - first
        self.track.extend(landed, row, end, score, of_parabola)
        self.status[row[landed]], going[at[landed]] = REACHED, False

    def _plan(
        self, row: Ints, start: Floats, corrected: Floats, flow: Flow, span: Floats, reach: Floats
    ) -> _Steps:
        travel = flow.ahead(span)
        if ((share := _MOST_OVERREACH * reach / norm(travel)) < 1).any():
            share = np.fmin(share, 1)
            travel, span = travel * share[:, None], span * share
        end = corrected + travel
        if (outside := norm(end) > self._limit[row]).any():
            share = np.where(outside, _share_inside(start, end, self._limit[row]), 1)
            end = np.where(outside[:, None], start + (end - start) * share[:, None], end)
            travel, span = travel * share[:, None], span * share
        length = norm(end - start)
        return _Steps(row, start, end, travel, span, length, reach, outside & (length < _EDGE))

    def _judge(self, steps: _Steps, slope: Slope, flow: Flow) -> Mask:
        """Give each morph the status that it has if it stops here, and say which go on."""
        miss = np.abs(slope.score - self._targets[steps.row]) / self._tolerance
        if slope.adrift is not None:
            miss = np.maximum(miss, slope.adrift)
        otherwise = np.where(steps.at_edge, OUT_OF_RANGE, STALLED)
        self.status[steps.row] = np.where(miss <= 1, REACHED, otherwise)
        can_move = (steps.reach >= _SHORTEST_REACH) & (steps.length > 0) & ~flow.is_flat
        return np.asarray((miss > _FINAL_SLACK) & can_move & ~steps.at_edge)


def _first_part(whole: Floats, parts: Floats) -> Floats:
    """`parts` is rounded up along a ramp, so that a rounding error cannot change the path."""
    fraction, count = np.modf(parts)
    return np.asarray(whole / np.fmax(count + np.minimum(10 * fraction, 1), 1))


def _share_inside(start: Floats, end: Floats, radius: Floats) -> Floats:
    """How much of the way from a point inside a ball to one outside it lies inside."""
    move = end - start
    square, outward = np.vecdot(move, move), np.vecdot(start, move)
    room = np.maximum(np.square(radius - _SHORTEST_REACH) - np.vecdot(start, start), 0)
    return np.asarray((np.sqrt(outward * outward + square * room) - outward) / square)
