"""Morphing a batch of arrays with a bundle's networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.model.networks import Networks
from ekgmorph.morph.directions import ascent
from ekgmorph.morph.request import MorphRequest
from ekgmorph.morph.stepping import ALREADY_THERE, FAILED, Slope, follow

# A morph has reached its target within this share of the reference scores' standard deviation.
TOLERANCE = 0.01


class Trajectories(NamedTuple):
    """Scores and targets are in the outcome's unit; `status` indexes `STATUSES`."""

    latents: Floats  # [n, frames, latents]
    scores: Floats  # [n, frames]
    targets: Floats  # [n]
    status: Ints  # [n]


def morph_arrays(
    networks: Networks,
    beats: Floats,
    request: MorphRequest,
    before_step: Callable[[], None] | None = None,
) -> Trajectories:
    """Morph `[n, *shape]`. Rows that are not finite fail. `before_step` may raise, to cancel."""
    count = len(beats)
    width = len(networks.latent_covariance)
    result = Trajectories(
        np.full((count, request.frames, width), np.nan, np.float32),
        np.full((count, request.frames), np.nan),
        np.full(count, np.nan),
        np.full(count, FAILED),
    )

    def morph_block(block: slice) -> None:
        finite = np.isfinite(beats[block]).all(axis=tuple(range(1, beats.ndim)))
        rows = block.start + np.flatnonzero(finite)
        if len(rows):
            with np.errstate(all="ignore"):  # overflow ends as the status `failed`
                part = _morph_finite(networks, beats[rows], request, before_step)
            for whole, column in zip(result, part, strict=True):
                whole[rows] = column

    networks.blocks.map(morph_block, count)
    return result


def _morph_finite(
    networks: Networks, beats: Floats, request: MorphRequest, before_step: Callable[[], None] | None
) -> Trajectories:
    outcome = networks.manifest.outcome(request.outcome)
    head = outcome.predictor.head
    (start,) = networks.graphs["encoder"](beat=beats)
    # Start at the patient: what the VAE cannot reconstruct rides along unchanged.
    context = networks.context(head, beats - networks.graphs["decoder"](latent=start)[0])

    def field(latents: Floats, rows: Ints) -> Slope:
        if before_step:
            before_step()
        own_context = context if len(rows) == len(context) else context[rows]
        score, gradient = networks.score_and_gradient(head, latents, own_context)
        return Slope(
            score, gradient, ascent(request.direction, gradient, networks.latent_covariance)
        )

    at_start = field(start, np.arange(len(start)))
    targets, already_there = request.targets(outcome, at_start.score)
    impossible = ~np.isfinite(targets + at_start.score)
    paths = follow(
        field,
        start,
        at_start,
        np.where(already_there | impossible, at_start.score, targets),
        frames=request.frames,
        tolerance=TOLERANCE * outcome.predictor.reference.std,
        radius=networks.manifest.latent.radius,
    )
    paths.status[already_there] = ALREADY_THERE
    paths.status[impossible] = FAILED
    targets = np.where(impossible, np.nan, outcome.to_unit(targets))
    return Trajectories(paths.latents, outcome.to_unit(paths.scores), targets, paths.status)
