"""Changes that should not be believed, for morphs to be compared with."""

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.beats.rows import BeatRows
from ekgmorph.model.networks import Networks
from ekgmorph.morph.engine import TOLERANCE
from ekgmorph.morph.flow import Slope
from ekgmorph.morph.probes import SignalProbe
from ekgmorph.morph.request import MorphRequest
from ekgmorph.morph.stepping import REACHED, Field, follow

# The stepping loop's lengths are made for latents. This many millivolts count as one of those.
_MV_PER_UNIT = 0.2


def raw_ascent(networks: Networks, beats: BeatRows, request: MorphRequest) -> tuple[Floats, Mask]:
    """Follow the gradient in the signal itself. The end beats, and whether each arrived."""
    outcome = networks.manifest.outcome(request.outcome)
    probe = SignalProbe(networks, outcome.predictor.head, beats.signal, beats.strips)

    def as_change(points: Floats) -> Floats:
        return _MV_PER_UNIT * points.reshape(-1, *networks.manifest.shape)

    def field(points: Floats, rows: Ints) -> Slope:
        score, gradient = probe(as_change(points), rows)
        gradient = _MV_PER_UNIT * gradient.reshape(points.shape)
        return Slope.of(score, gradient, gradient)

    start = np.zeros((len(beats), beats.signal[0].size), np.float32)
    at_start, reference = field(start, np.arange(len(beats))), outcome.predictor.reference
    targets, _ = request.targets(outcome, reference, at_start.score)
    tolerance = TOLERANCE * reference.std
    paths, status = follow(
        Field(field), start, at_start, targets, frames=2, tolerance=tolerance, radius=np.inf
    )
    return beats.signal + as_change(paths.lines.latents()[:, -1]), status == REACHED


def random_move(
    networks: Networks, beats: BeatRows, request: MorphRequest, like: Floats
) -> tuple[Floats, Mask]:
    """Move in a random latent direction, as far in the signal as the changes `like` do."""
    start = networks.encode(beats.signal)
    heading = np.random.default_rng(0).standard_normal(start.shape, np.float32)
    change = networks.decode(start + heading / np.sqrt(start.shape[1])) - networks.decode(start)
    sizes = [np.linalg.norm(x, axis=(1, 2), keepdims=True) for x in (like, change)]
    change *= sizes[0] / sizes[1]

    outcome = networks.manifest.outcome(request.outcome)
    probe = SignalProbe(networks, outcome.predictor.head, beats.signal, beats.strips)
    scores, _ = probe(change, np.arange(len(beats)))
    return beats.signal + change, request.targets(outcome, outcome.predictor.reference, scores)[1]
