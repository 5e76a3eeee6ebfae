"""Morphing a batch of arrays with a bundle's networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.model.manifest import Reference
from ekgmorph.model.networks import Networks
from ekgmorph.morph.directions import Direction, make_direction
from ekgmorph.morph.flow import Slope
from ekgmorph.morph.keeping import Keep, keep_for
from ekgmorph.morph.polylines import Polylines
from ekgmorph.morph.probes import LatentProbe
from ekgmorph.morph.request import MorphRequest
from ekgmorph.morph.stepping import ALREADY_THERE, FAILED, OUT_OF_RANGE, REACHED, Field, follow

# A morph has reached its target within this share of the reference scores' standard deviation.
TOLERANCE = 0.01
# In the same unit. An interpolated score is seldom out by more than a tenth of its doubt.
_MOST_DOUBT = 0.05


class Trajectories(NamedTuple):
    """Scores and targets are in the outcome's unit; `status` indexes `STATUSES`."""

    lines: Polylines
    scores: Floats  # [n, frames]
    targets: Floats  # [n]
    status: Ints  # [n]
    poorly_reconstructed: Mask  # [n]


def morph_arrays(
    networks: Networks,
    beats: Floats,
    request: MorphRequest,
    strips: Floats | None = None,
    before_step: Callable[[], None] | None = None,
    latents: Floats | None = None,
    into: Floats | None = None,
) -> Trajectories:
    """Morph `[n, *shape]`. Rows that are not finite fail. `before_step` may raise, to cancel.

    Paths start at the beats' encodings, or at `latents`. With beats that are those latents
    decoded, the frames are the decoder's own, as in the paper. Given `into`, the frames' latents
    are written there as each block ends, and no lines are kept.
    """
    count, width = len(beats), len(networks.latent_covariance)
    strips = networks.strips_for([request.outcome, *request.held], count, strips)
    keep = keep_for(request, networks.manifest.spec)
    direction = make_direction(request.direction, networks, request.outcome, keep)
    morph = _Morph(networks, request, direction, keep, before_step)

    def morph_finite(block: slice) -> Trajectories:
        finite = np.asarray(np.isfinite(beats[block]).all(axis=tuple(range(1, beats.ndim))))
        if not finite.any():
            return _failed(len(finite), request.frames, width)
        rows = block if finite.all() else block.start + np.flatnonzero(finite)
        with np.errstate(all="ignore"):  # overflow ends as the status `failed`
            part = morph.run(beats[rows], strips[rows], None if latents is None else latents[rows])
        if finite.all():
            return part
        both, order = _join([_failed(1, request.frames, width), part]), np.cumsum(finite) * finite
        lines = both.lines._replace(places=both.lines.places[order])
        return Trajectories._make([lines, *(column[order] for column in both[1:])])

    def morph_block(block: slice) -> Trajectories:
        part = morph_finite(block)
        if into is None:
            return part
        part.lines.latents(into[block])
        return part._replace(lines=_failed(0, request.frames, width).lines)

    parts = networks.blocks.map(morph_block, count, networks.cost(strips))
    return _join(parts or [_failed(0, request.frames, width)])


def _failed(count: int, frames: int, width: int) -> Trajectories:
    lines = Polylines(np.full((1, width), np.nan, np.float32), np.zeros((count, frames)))
    scores, targets = np.full((count, frames), np.nan), np.full(count, np.nan)
    return Trajectories(lines, scores, targets, np.full(count, FAILED), np.zeros(count, bool))


def _join(parts: list[Trajectories]) -> Trajectories:
    if len(parts) == 1:
        return parts[0]
    lines, *columns = zip(*parts, strict=True)
    return Trajectories(Polylines.join(lines), *map(np.concatenate, columns))


class _Morph(NamedTuple):
    networks: Networks
    request: MorphRequest
    direction: Direction
    keep: Keep
    before_step: Callable[[], None] | None

    def run(self, beats: Floats, strips: Floats, start: Floats | None) -> Trajectories:
        networks, request, manifest = self.networks, self.request, self.networks.manifest
        outcome, *held = map(manifest.outcome, [request.outcome, *request.held])
        if start is None:
            (start,) = networks.graphs["encoder"](beat=beats)
        (decoded,) = networks.graphs["decoder"](latent=start)
        probe, *held_probes = (
            LatentProbe(networks, own.predictor.head, beats, strips, decoded, self.keep)
            for own in (outcome, *held)
        )
        every_row = np.arange(len(start))
        held_at = np.array([own(start, every_row)[0] for own in held_probes]).T
        held_tolerance = np.array([TOLERANCE * own.predictor.reference.std for own in held], "f")

        def slope_at(latents: Floats, rows: Ints) -> Slope:
            if self.before_step:
                self.before_step()
            slope = self.direction.slope(latents, *probe(latents, rows))
            if not held:
                return slope
            scores, gradients = zip(*(own(latents, rows) for own in held_probes), strict=True)
            drift = np.array(scores).T - held_at[rows]
            slope = self.direction.holding(latents, slope, list(gradients), drift)
            return slope._replace(adrift=np.abs(drift / held_tolerance).max(axis=1))

        at_start = slope_at(start, every_row)
        reference = outcome.predictor.reference
        targets, already_there = request.targets(outcome, reference, at_start.score)
        impossible = ~np.isfinite(targets + at_start.score)
        fenced = _within_real_scores(targets, at_start.score, reference)
        # A kink can hide inside a step, so only a smooth network's scores are interpolated.
        most_doubt = _MOST_DOUBT * reference.std * outcome.predictor.is_smooth
        paths, status = follow(
            Field(slope_at, None if held else probe.scores, self.direction.knots, most_doubt),
            start,
            at_start,
            np.where(already_there | impossible, at_start.score, fenced),
            frames=request.frames,
            tolerance=TOLERANCE * reference.std,
            radius=manifest.latent.radius,
        )
        rows, frames = np.nonzero(paths.doubt > most_doubt)
        if len(rows):
            doubtful = paths.lines.at(paths.lines.places[rows, frames])
            paths.scores[rows, frames] = probe.scores(doubtful, rows)
        status[(status == REACHED) & (fenced != targets)] = OUT_OF_RANGE
        status[already_there] = ALREADY_THERE
        status[impossible] = FAILED
        return Trajectories(
            paths.lines,
            outcome.to_unit(paths.scores),
            np.where(impossible, np.nan, outcome.to_unit(targets)),
            status,
            reconstruction_error(beats, decoded) > manifest.latent.largest_error,
        )


def reconstruction_error(beats: Floats, decoded: Floats) -> Floats:
    """Each beat's root mean square error."""
    missed = (beats - decoded).reshape(len(beats), -1)
    error: Floats = np.sqrt(np.vecdot(missed, missed) / missed.shape[1])
    return error


def _within_real_scores(targets: Floats, starts: Floats, reference: Reference) -> Floats:
    """No further than a standard deviation past any reference patient, or past the beat itself."""
    if not reference.count:
        return targets
    lowest = np.minimum(reference.percentiles[0], starts) - reference.std
    highest = np.maximum(reference.percentiles[-1], starts) + reference.std
    fenced: Floats = targets.clip(lowest, highest)
    return fenced
