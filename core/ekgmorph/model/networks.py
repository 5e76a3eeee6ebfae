"""A bundle's graphs, ready to run on one device."""

import logging
from collections.abc import Callable

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import DeviceError, InputError
from ekgmorph.model.blocks import Blocks
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.manifest import Head
from ekgmorph.model.runtime import Graph, resolve_device
from ekgmorph.parallel import usable_cores

_DEVICE_TOLERANCE = 1e-3

log = logging.getLogger(__name__)


class Networks:
    """Encoder, decoder and predictors on arrays shaped `[n, *manifest.shape]`."""

    def __init__(self, bundle: Bundle, device: str = "cpu", threads: int = 1) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.device = device
        self.blocks = Blocks(device, threads)
        self.latent_covariance = np.array(self.manifest.latent.covariance, np.float32)
        self.graphs = {
            name.removesuffix(".onnx"): Graph(content, device)
            for name, content in bundle.files.items()
            if name.endswith(".onnx")
        }
        # Results decode their frames long after the morph, and shouldn't hold a GPU for that.
        decoder = self.graphs["decoder"]
        self.cpu_decoder = decoder if device == "cpu" else Graph(decoder.serialized)
        heads = [
            scorer.head
            for outcome in self.manifest.outcomes.values()
            for scorer in (outcome.predictor, outcome.judge)
            if scorer
        ]
        self._widths = {h.network: sum(o.network == h.network for o in heads) for h in heads}

    def encode(self, beats: Floats) -> Floats:
        return self._in_blocks(lambda x: self.graphs["encoder"](beat=x)[0], beats)

    def decode(self, latents: Floats) -> Floats:
        return self._in_blocks(lambda z: self.graphs["decoder"](latent=z)[0], latents)

    def score(self, beats: Floats, heads: list[Head]) -> Floats:
        """`[n, heads]` raw scores, running each network once."""

        def score_block(block: Floats) -> Floats:
            scores = {n: self.graphs[n](beat=block)[0] for n in {head.network for head in heads}}
            return np.stack([scores[head.network][:, head.index] for head in heads], axis=1)

        return self._in_blocks(score_block, beats)

    def predict(self, beats: Floats) -> dict[str, Floats]:
        """`[n]` per outcome, in the outcome's unit."""
        outcomes = self.manifest.outcomes
        scores = self.score(beats, [outcome.predictor.head for outcome in outcomes.values()])
        return {
            name: outcomes[name].to_unit(column)
            for name, column in zip(outcomes, scores.T, strict=True)
        }

    def context(self, head: Head, residuals: Floats) -> Floats:
        """What `score_and_gradient` needs to know of each beat's unreconstructed part."""
        fold = self.graphs.get(f"{head.network}_context")
        return fold(beat=residuals)[0] if fold else residuals

    def score_and_gradient(
        self, head: Head, latents: Floats, context: Floats
    ) -> tuple[Floats, Floats]:
        """The score of `residual + decode(latent)`, `[n]`, and its gradient, `[n, latents]`."""
        weights = np.zeros((len(latents), self._widths[head.network]), np.float32)
        weights[:, head.index] = 1
        if fused := self.graphs.get(f"{head.network}_fused"):
            scores, gradient = fused(latent=latents, context=context, weights=weights)
        else:
            beats = self.graphs["decoder"](latent=latents)[0]
            beats += context
            scores, by_beat = self.graphs[f"{head.network}_gradient"](beat=beats, weights=weights)
            (gradient,) = self.graphs["decoder_vjp"](latent=latents, cotangent=by_beat)
        return scores[:, head.index], gradient

    def sample_latents(self, count: int, seed: int) -> Floats:
        """Draws from a Gaussian with the training beats' latent mean and covariance."""
        latent = self.manifest.latent
        draws = np.random.default_rng(seed).multivariate_normal(
            latent.mean, latent.covariance, count, method="eigh", check_valid="ignore"
        )
        return draws.astype(np.float32)

    def exercise(self) -> list[Floats]:
        """Run every graph that morphing uses, on fixed inputs: a warm-up, and a fingerprint."""
        latents = self.sample_latents(8, seed=0)
        beats = self.decode(latents)
        outputs = [beats, self.encode(beats)]
        for outcome in self.manifest.outcomes.values():
            head = outcome.predictor.head
            outputs.append(self.score(beats, [head]))
            outputs += self.score_and_gradient(head, latents, self.context(head, 0.1 * beats))
        return outputs

    def _in_blocks(self, function: Callable[[Floats], Floats], rows: Floats) -> Floats:
        if not len(rows):
            return function(np.zeros((1, *rows.shape[1:]), np.float32))[:0]
        return np.concatenate(self.blocks.map(lambda block: function(rows[block]), len(rows)))


def check_agreement(candidate: Networks, reference: Networks) -> None:
    for got, expected in zip(candidate.exercise(), reference.exercise(), strict=True):
        error = np.abs(got - expected).max() / (np.abs(expected).max() + 1e-12)
        if not error <= _DEVICE_TOLERANCE:
            raise DeviceError(
                f"{candidate.device} differs from {reference.device} by {error:.2g} of the result, "
                f"more than {_DEVICE_TOLERANCE:g}; check the driver, or use the device cpu"
            )


def load_networks(bundle: Bundle, device: str = "auto", threads: int | None = None) -> Networks:
    """A GPU is checked against the CPU first. Only `auto` may settle for the CPU instead."""
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}; use 1 or more")
    on_cpu = Networks(bundle, "cpu", threads or usable_cores())
    if (resolved := resolve_device(device)) == "cpu":
        return on_cpu
    on_gpu = Networks(bundle, resolved)
    try:
        check_agreement(on_gpu, on_cpu)
    except DeviceError as error:
        if device != "auto":
            raise
        log.warning("using the CPU although there is a GPU: %s", error)
        return on_cpu
    return on_gpu
