"""Following a direction field until the score reaches its target.

The paper takes fixed steps. Here each step is sized to land on the next of a row of waypoints,
evenly spaced in score, and bends with the path (a two-step Adams-Bashforth rule in arc length).
Every decision is per beat, so a result doesn't depend on the rest of its batch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask

STATUSES = ("reached", "already_there", "out_of_range", "stalled", "failed")
REACHED, ALREADY_THERE, OUT_OF_RANGE, STALLED, FAILED = range(len(STATUSES))

# Lengths are in latent units, where the prior's standard deviation is 1.
_FIRST_REACH = 0.5
_LONGEST_REACH = 2.0
_SHORTEST_REACH = 1e-4
_TURN_PER_STEP = 0.4  # radians; the reach shrinks where the path bends more
_WAYPOINT_SLACK = 0.3  # of the spacing between waypoints
_FINAL_SLACK = 0.1  # of the tolerance, so that rounding cannot decide a status
_HELD_SLACK = 3.0  # tolerances, on the way
_SPARE_STEPS = 80
LEAST_WAYPOINTS = 16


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


class Paths(NamedTuple):
    """`[n, frames, latents]`, raw scores `[n, frames]`, and indices into `STATUSES`."""

    latents: Floats
    scores: Floats
    status: Ints


@dataclass
class _Walkers:
    """The unfinished morphs, one row each."""

    row: Ints
    latent: Floats
    score: Floats
    heading: Floats  # unit vector
    rate: Floats  # score gained per unit length along the heading
    bend: Floats  # change of heading per unit length
    reach: Floats  # the longest step allowed
    waypoint: Ints
    restore: Floats  # the move back to the held scores; no columns if there are none
    restore_gain: Floats  # the score that it brings
    adrift: Floats

    def keep(self, mask: Mask) -> "_Walkers":
        return _Walkers(*(getattr(self, column.name)[mask] for column in fields(self)))


def follow(
    field: Field,
    start: Floats,
    at_start: Slope,
    targets: Floats,
    *,
    frames: int,
    tolerance: float,
    radius: float,
) -> Paths:
    """Morph `[n, latents]` toward `targets`. A morph that stops early repeats its last frame."""
    count = len(start)
    stride = math.ceil(LEAST_WAYPOINTS / (frames - 1))
    last = stride * (frames - 1)
    spacing = ((targets - at_start.score) / last).astype(np.float32)
    slack = np.maximum(_WAYPOINT_SLACK * np.abs(spacing), _FINAL_SLACK * tolerance)
    # A beat that starts as an outlier may still move, but not much further out.
    limit = np.maximum(radius, 1.1 * _norm(start))
    paths = Paths(
        np.repeat(start[:, None], frames, axis=1),
        np.repeat(at_start.score[:, None], frames, axis=1),
        np.full(count, STALLED),
    )

    def stop(walkers: _Walkers, mask: Mask, status: int) -> None:
        for index in np.flatnonzero(mask):
            row, frame = walkers.row[index], -(-walkers.waypoint[index] // stride)
            paths.latents[row, frame:] = walkers.latent[index]
            paths.scores[row, frame:] = walkers.score[index]
            near = abs(walkers.score[index] - targets[row]) <= tolerance
            paths.status[row] = REACHED if near and walkers.adrift[index] <= 1 else status

    reached = np.abs(targets - at_start.score) <= _FINAL_SLACK * tolerance
    walkers = _Walkers(
        np.arange(count),
        start,
        at_start.score,
        *_heading_and_rate(at_start),
        np.zeros_like(start),
        np.full(count, _FIRST_REACH, np.float32),
        np.ones(count, int),
        *_restoring(at_start),
    ).keep(~reached)

    for _ in range(last + _SPARE_STEPS):
        if not len(walkers.row):
            break
        row = walkers.row
        goal = at_start.score[row] + spacing[row] * walkers.waypoint.astype(np.float32)
        moved = _step(field, walkers, goal)

        outside = _norm(moved.latent) > limit[row]
        broken = ~np.isfinite(moved.score + moved.rate)
        final = moved.waypoint == last
        miss = np.abs(moved.score - goal)
        arrived = miss <= np.where(final, _FINAL_SLACK * tolerance, slack[row])
        arrived &= ~outside & (moved.adrift <= np.where(final, _FINAL_SLACK, _HELD_SLACK))
        stuck = ~arrived & ((moved.reach < _SHORTEST_REACH) | (moved.rate <= 0))
        reached[row[arrived & final]] = True

        on_frame = arrived & (moved.waypoint % stride == 0)
        frame = moved.waypoint[on_frame] // stride
        paths.latents[row[on_frame], frame] = moved.latent[on_frame]
        paths.scores[row[on_frame], frame] = moved.score[on_frame]

        done = (arrived & final) | stuck | outside | broken
        if done.any():
            stop(moved, stuck, STALLED)
            stop(walkers, outside, OUT_OF_RANGE)
            stop(walkers, broken, FAILED)
        moved.waypoint = moved.waypoint + arrived
        walkers = moved.keep(~done) if done.any() else moved

    stop(walkers, np.ones(len(walkers.row), bool), STALLED)
    paths.status[reached] = REACHED
    return paths


def _step(field: Field, walkers: _Walkers, goal: Floats) -> _Walkers:
    wanted = (goal - walkers.score - walkers.restore_gain) / np.maximum(walkers.rate, 1e-20)
    length = np.clip(wanted, -walkers.reach, walkers.reach)[:, None]
    latent = walkers.bend * (length / 2)
    latent += walkers.heading
    latent *= length
    latent += walkers.latent
    if walkers.restore.size:
        latent += walkers.restore

    slope = field(latent, walkers.row)
    heading, rate = _heading_and_rate(slope)
    bend = heading - walkers.heading
    turn = _norm(bend)
    # Dividing by the length, softened: over a tiny step the change of heading is only rounding.
    bend *= length / (length**2 + 1e-5)
    comfortable = (np.abs(length[:, 0]) + 1e-9) * _TURN_PER_STEP / (turn + 1e-9)
    reach = np.minimum(comfortable, np.minimum(2 * walkers.reach, _LONGEST_REACH))
    moved = (latent, slope.score, heading, rate, bend, reach)
    return _Walkers(walkers.row, *moved, walkers.waypoint, *_restoring(slope))


def _restoring(slope: Slope) -> tuple[Floats, Floats, Floats]:
    if slope.restore is None or slope.adrift is None:
        none = np.zeros(len(slope.score), np.float32)
        return slope.ascent[:, :0], none, none
    restore = slope.restore * np.minimum(1, _FIRST_REACH / (_norm(slope.restore) + 1e-20))[:, None]
    return restore, np.vecdot(restore, slope.gradient), slope.adrift


def _heading_and_rate(slope: Slope) -> tuple[Floats, Floats]:
    heading = slope.ascent / (_norm(slope.ascent) + 1e-20)[:, None]
    return heading, np.vecdot(heading, slope.gradient)


def _norm(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors))
    return norms
