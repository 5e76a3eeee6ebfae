"""A predictor's score and gradient as a batch of beats changes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.model.executor import Probe
from ekgmorph.model.manifest import Head
from ekgmorph.model.networks import Networks
from ekgmorph.model.strips import unpack_strips
from ekgmorph.morph.keeping import Keep, keep_nothing

if TYPE_CHECKING:
    from ekgmorph.morph.overlay import Overlay


def signal_probe(networks: Networks, head: Head, beats: Floats, strips: Floats) -> Probe:
    """Its points are changes to the beats. A strip predictor sees them laid onto the strips."""
    if head.network not in networks.manifest.strips:
        return lambda change, rows: networks.input_gradient(head, beats[rows] + change)
    signal, overlay = strips_with_overlay(networks, head, strips)

    def for_every_row(values: Floats, rows: Ints) -> Floats:
        whole = np.zeros((len(beats), *values.shape[1:]), np.float32)
        whole[rows] = values
        return whole

    def probe(change: Floats, rows: Ints) -> tuple[Floats, Floats]:
        changed = signal[rows] + overlay(for_every_row(change, rows))[rows]
        score, gradient = networks.input_gradient(head, changed)
        return score, overlay.transposed(for_every_row(gradient, rows))[rows]

    return probe


def strips_with_overlay(networks: Networks, head: Head, strips: Floats) -> tuple[Floats, "Overlay"]:
    from ekgmorph.morph.overlay import Overlay  # SciPy is slow to import

    own = unpack_strips(strips, networks.manifest.strips, head.network)
    spec = networks.manifest.strips[head.network]
    layout = (spec.leads, spec.rate_hz, spec.samples)
    return own.signal, Overlay(networks.bundle.spec, *layout, own.complexes_s, own.changed)


def scores_after(
    networks: Networks, heads: Sequence[Head], beats: Floats, strips: Floats, change: Floats
) -> Floats:
    """`[n, heads]` raw scores once the beats, or their strips, have changed so."""

    def score_block(block: slice) -> Floats:
        given = beats[block], strips[block], change[block]
        scores = {
            n: _forward(networks, h, *given) for n, h in {h.network: h for h in heads}.items()
        }
        return np.stack([scores[head.network][:, head.index] for head in heads], axis=1)

    takes_strips = any(head.network in networks.manifest.strips for head in heads)
    cost = networks.cost(strips) if takes_strips else 1
    return np.concatenate(networks.blocks.map(score_block, len(beats), cost))


def _forward(
    networks: Networks, head: Head, beats: Floats, strips: Floats, change: Floats
) -> Floats:
    if head.network in networks.manifest.strips:
        signal, overlay = strips_with_overlay(networks, head, strips)
        return networks.graphs[head.network](beat=signal + overlay(change))[0]
    return networks.graphs[head.network](beat=beats + change)[0]


def latent_probe(
    networks: Networks, head: Head, beats: Floats, strips: Floats, decoded: Floats, keep: Keep
) -> Probe:
    """Its points are latents. `decoded` is what the beats' own latents decode to.

    A morph starts at the patient: what the VAE cannot reconstruct rides along unchanged.
    """
    if keep is keep_nothing and networks.is_stepped_whole(head):
        return networks.probe(head, beats - decoded)
    by_change = signal_probe(networks, head, beats, strips)

    def probe(latents: Floats, rows: Ints) -> tuple[Floats, Floats]:
        change = keep(networks.graphs["decoder"](latent=latents)[0] - decoded[rows])
        score, gradient = by_change(change, rows)
        return score, networks.graphs["decoder_vjp"](latent=latents, cotangent=keep(gradient))[0]

    return probe


def latent_scores(
    networks: Networks,
    head: Head,
    beats: Floats,
    strips: Floats,
    decoded: Floats,
    keep: Keep,
    latents: Floats,
    rows: Ints,
) -> Floats:
    """What `latent_probe` would score, without the gradient. `rows` may repeat."""
    scores = np.empty(len(rows), np.float32)
    for first in range(0, len(rows), size := max(1, networks.blocks.size // networks.cost(strips))):
        own = rows[first : first + size]
        change = keep(
            networks.graphs["decoder"](latent=latents[first : first + size])[0] - decoded[own]
        )
        scores[first : first + size] = _forward(networks, head, beats[own], strips[own], change)[
            :, head.index
        ]
    return scores
