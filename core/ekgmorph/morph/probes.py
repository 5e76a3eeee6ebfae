"""A predictor's score and gradient as a batch of beats changes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.model.manifest import Head
from ekgmorph.model.networks import Networks
from ekgmorph.model.strips import unpack_strips
from ekgmorph.morph.keeping import Keep, keep_nothing

if TYPE_CHECKING:
    from ekgmorph.morph.overlay import Overlay


class SignalProbe:
    """Its points are changes to the beats. A strip predictor sees them laid onto the strips."""

    def __init__(self, networks: Networks, head: Head, beats: Floats, strips: Floats) -> None:
        self.takes_strips = head.network in networks.manifest.strips
        self._networks, self._head, self._inputs = networks, head, beats
        if self.takes_strips:
            self._inputs, self._overlay = strips_with_overlay(networks, head, strips)

    def __call__(self, change: Floats, rows: Ints) -> tuple[Floats, Floats]:
        score, gradient = self._networks.input_gradient(self._head, self._changed(change, rows))
        if self.takes_strips:
            gradient = self._overlay.transposed(gradient, rows)
        return score, gradient

    def all_scores(self, change: Floats, rows: Ints) -> Floats:
        """Every output of the network, without the gradient."""
        return self._networks.graphs[self._head.network](beat=self._changed(change, rows))[0]

    def _changed(self, change: Floats, rows: Ints) -> Floats:
        changed = self._inputs[rows]
        changed += self._overlay(change, rows) if self.takes_strips else change
        return changed


class LatentProbe:
    """Its points are latents. `decoded` is what the beats' own latents decode to.

    A morph starts at the patient: what the VAE cannot reconstruct rides along unchanged.
    """

    def __init__(
        self,
        networks: Networks,
        head: Head,
        beats: Floats,
        strips: Floats,
        decoded: Floats,
        keep: Keep,
    ) -> None:
        self._networks, self._head, self._decoded, self._keep = networks, head, decoded, keep
        self._by_change = SignalProbe(networks, head, beats, strips)
        is_whole = keep is keep_nothing and networks.is_stepped_whole(head)
        self._context = networks.context(head, beats - decoded) if is_whole else beats
        self._whole = networks.probe(head, self._context) if is_whole else None
        self._fused = networks.graphs.get(f"{head.network}_fused_scores") if is_whole else None
        self._cost = networks.cost(strips) if self._by_change.takes_strips else 1

    def __call__(self, latents: Floats, rows: Ints) -> tuple[Floats, Floats]:
        if self._whole:
            return self._whole(latents, rows)
        score, gradient = self._by_change(self._change(latents, rows), rows)
        pull_back = self._networks.graphs["decoder_vjp"]
        return score, pull_back(latent=latents, cotangent=self._keep(gradient))[0]

    def scores(self, latents: Floats, rows: Ints) -> Floats:
        """Without the gradient. `rows` may repeat."""
        size = max(1, self._networks.blocks.size // self._cost)
        parts = [slice(first, first + size) for first in range(0, len(rows), size)]
        scores = [self._all_scores(latents[part], rows[part]) for part in parts]
        return np.concatenate(scores)[:, self._head.index]

    def _all_scores(self, latents: Floats, rows: Ints) -> Floats:
        if self._fused:
            return self._fused(latent=latents, context=self._context[rows])[0]
        return self._by_change.all_scores(self._change(latents, rows), rows)

    def _change(self, latents: Floats, rows: Ints) -> Floats:
        return self._keep(self._networks.graphs["decoder"](latent=latents)[0] - self._decoded[rows])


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
        rows, scores = np.arange(block.stop - block.start), {}
        for network, head in {head.network: head for head in heads}.items():
            probe = SignalProbe(networks, head, beats[block], strips[block])
            scores[network] = probe.all_scores(change[block], rows)
        return np.stack([scores[head.network][:, head.index] for head in heads], axis=1)

    takes_strips = any(head.network in networks.manifest.strips for head in heads)
    cost = networks.cost(strips) if takes_strips else 1
    return np.concatenate(networks.blocks.map(score_block, len(beats), cost))
