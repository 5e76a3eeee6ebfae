"""Following a direction field until the score reaches its target.

The paper takes small fixed steps. Here each is as long as the path's bend allows (Adams-Bashforth
in arc length, with a trapezoid correction carried into the next step), and the last ones are sized
to land on the target. Every decision is per beat, so a result doesn't depend on its batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.morph.tracks import Paths, Point, Track

STATUSES = ("reached", "already_there", "out_of_range", "stalled", "failed")
REACHED, ALREADY_THERE, OUT_OF_RANGE, STALLED, FAILED = range(len(STATUSES))

# Lengths are in latent units, where the prior's standard deviation is 1.
_FIRST_REACH = 0.5
_LONGEST_REACH = 2.0
_HELD_REACH = 0.3  # held scores drift in proportion to its square
# A ReLU network's heading jumps however short the step, so a step that gains is never made shorter.
_USEFUL_REACH = 0.15
_SHORTEST_REACH = 1e-4
_TURN_PER_STEP = 0.35  # radians
_FINAL_SLACK = 0.1  # of the tolerance, so that rounding cannot decide a status
_MOST_STEPS = 120


class Slope(NamedTuple):
    """At each of `n` latent points: the score, its gradient, and a direction that raises it.

    If other scores are held, `adrift` is the worst one's drift in tolerances, and the move
    `restore` would undo it.
    """

    score: Floats
    gradient: Floats
    ascent: Floats
    restore: Floats | None = None
    adrift: Floats | None = None


# Takes latent points, and the rows of the batch that they belong to.
Field = Callable[[Floats, Ints], Slope]


class _Walkers(NamedTuple):
    """The unfinished morphs, one row each."""

    row: Ints
    latent: Floats
    score: Floats
    gradient: Floats
    heading: Floats  # unit vector
    rate: Floats  # score gained per unit length along the heading
    adrift: Floats
    bend: Floats  # change of heading per unit length
    quickening: Floats  # change of rate per unit length
    correction: Floats  # a move that the next step also makes
    reach: Floats  # the longest step allowed

    @property
    def point(self) -> Point:
        return Point(self.latent, self.score, self.gradient)

    def keep(self, mask: Mask) -> "_Walkers":
        if len(rows := mask.nonzero()[0]) == len(mask):
            return self
        return _Walkers._make([column.take(rows, axis=0) for column in self])


def follow(
    field: Field,
    start: Floats,
    at_start: Slope,
    targets: Floats,
    *,
    frames: int,
    tolerance: float,
    radius: float,
    stride: float = 1,
) -> tuple[Paths, Ints]:
    """Morph `[n, latents]` toward `targets`. Gives their frames, and indices into `STATUSES`.

    `stride` lengthens the steps, for a field that is known to be gentle.
    """
    count, targets = len(start), targets.astype(np.float32)
    track = Track(Point(start, at_start.score, at_start.gradient), targets, frames)
    status = np.full(count, STALLED)
    # A beat that starts as an outlier may still move, but not much further out.
    limit = np.maximum(radius, 1.1 * _norm(start))
    longest = _LONGEST_REACH if at_start.restore is None else _HELD_REACH

    def stop(walkers: _Walkers, mask: Mask, why: int) -> None:
        if mask.any():
            row, score = walkers.row[mask], walkers.score[mask]
            near = (np.abs(score - targets[row]) <= tolerance) & (walkers.adrift[mask] <= 1)
            status[row] = np.where(near, REACHED, why)

    def has_arrived(walkers: _Walkers) -> Mask:
        miss = np.abs(walkers.score - targets[walkers.row])
        return np.asarray(np.maximum(miss / tolerance, walkers.adrift) <= _FINAL_SLACK)

    still, none = np.zeros_like(start), np.zeros(count, np.float32)
    reach = none + min(stride * _FIRST_REACH, longest)
    walkers = _Walkers(np.arange(count), start, *_bearings(at_start), still, none, still, reach)
    stop(walkers, arrived := has_arrived(walkers), REACHED)
    walkers = walkers.keep(~arrived)
    for _ in range(_MOST_STEPS):
        if not len(walkers.row):
            break
        moved = _step(field, walkers, targets[walkers.row], longest, stride)
        outside = _norm(moved.latent) > limit[moved.row]
        broken = ~np.isfinite(moved.score + moved.rate)
        if (lost := outside | broken).any():
            stop(walkers, outside & ~broken, OUT_OF_RANGE)
            stop(walkers, broken, FAILED)
            walkers, moved = walkers.keep(~lost), moved.keep(~lost)
        track.extend(moved.row, walkers.point, moved.point)
        done = has_arrived(moved) | (moved.reach < _SHORTEST_REACH) | (moved.rate <= 0)
        stop(moved, done, STALLED)
        walkers = moved.keep(~done)
    stop(walkers, np.ones(len(walkers.row), bool), STALLED)
    return track.paths(), status


def _step(
    field: Field, walkers: _Walkers, target: Floats, longest: float, stride: float
) -> _Walkers:
    wanted = target - walkers.score - np.vecdot(walkers.correction, walkers.gradient)
    # The rate at the target, were it to keep changing as it has.
    squared = np.square(walkers.rate)
    last_rate = np.sqrt((squared + 2 * walkers.quickening * wanted).clip(squared / 9, squared * 9))
    length = (2 * wanted / (walkers.rate + last_rate + 1e-20)).clip(-walkers.reach, walkers.reach)
    along = length[:, None]
    latent = walkers.bend * (along / 2)
    latent += walkers.heading
    latent *= along
    latent += walkers.latent
    latent += walkers.correction

    slope = field(latent, walkers.row)
    score, gradient, heading, rate, adrift = _bearings(slope)
    bend = heading - walkers.heading
    turn = _norm(bend)
    correction = bend - walkers.bend * along
    correction *= along / 2
    if slope.restore is not None:
        correction = (
            slope.restore * np.minimum(1, longest / (_norm(slope.restore) + 1e-20))[:, None]
        )
    # Dividing by the length, softened: over a tiny step any change is only rounding.
    per_length = length / (length**2 + 1e-4)
    bend *= per_length[:, None]

    comfortable = (np.abs(length) + 1e-9) * (stride * _TURN_PER_STEP) / (turn + 1e-9)
    has_gained = np.abs(target - score) < np.abs(wanted) - np.abs(length) * walkers.rate / 2
    reach = np.maximum(comfortable, has_gained * np.float32(_USEFUL_REACH))
    reach = np.minimum(reach, np.minimum(3 * walkers.reach, longest))
    bearings = (score, gradient, heading, rate, adrift)
    quickening = (rate - walkers.rate) * per_length
    return _Walkers(walkers.row, latent, *bearings, bend, quickening, correction, reach)


def _bearings(slope: Slope) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    heading = slope.ascent * (1 / (_norm(slope.ascent) + 1e-20))[:, None]
    adrift = np.zeros_like(slope.score) if slope.adrift is None else slope.adrift
    return slope.score, slope.gradient, heading, np.vecdot(heading, slope.gradient), adrift


def _norm(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors))
    return norms
