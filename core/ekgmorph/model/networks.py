"""A bundle's graphs, ready to run on one device."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import DeviceError, InputError
from ekgmorph.model.blocks import Blocks
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.devices import open_executor, resolve_device
from ekgmorph.model.executor import Executor, Graph, Probe, Step, Value, stepping_probe
from ekgmorph.model.manifest import Head, Outcome
from ekgmorph.model.runtime import cpu_graph
from ekgmorph.model.strips import strip_width, unpack_strips
from ekgmorph.model.trend import Trend, trend_file
from ekgmorph.parallel import usable_cores

_DEVICE_TOLERANCE = 1e-3

log = logging.getLogger(__name__)


class Networks:
    """Encoder, decoder and predictors on arrays shaped `[n, *manifest.shape]`."""

    def __init__(self, bundle: Bundle, executor: Executor | None = None, threads: int = 1) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self._executor = executor = executor or open_executor("cpu")
        self.device = executor.device
        self.blocks = Blocks(self.device, threads)
        self.latent_covariance = np.array(self.manifest.latent.covariance, np.float32)
        self.trends = {
            name: Trend.from_file(outcome.trend_knots, bundle.files[trend_file(name)])
            for name, outcome in self.manifest.outcomes.items()
            if outcome.trend_knots
        }
        self.graphs = {
            name.removesuffix(".onnx"): Graph(content, executor)
            for name, content in bundle.files.items()
            if name.endswith(".onnx")
        }
        # Results decode their frames long after the morph, and shouldn't hold a GPU for that.
        decoder = self.graphs["decoder"]
        self.cpu_decoder = decoder if self.device == "cpu" else cpu_graph(decoder.serialized)
        heads = [
            scorer.head
            for outcome in self.manifest.outcomes.values()
            for scorer in (outcome.predictor, outcome.judge)
            if scorer
        ]
        self._widths = {h.network: sum(o.network == h.network for o in heads) for h in heads}
        self._steps = {name: executor.repeating(self._step(name)) for name in self._widths}

    def encode(self, beats: Floats) -> Floats:
        return self._in_blocks(lambda x: self.graphs["encoder"](beat=x)[0], beats)

    def decode(self, latents: Floats) -> Floats:
        return self._in_blocks(lambda z: self.graphs["decoder"](latent=z)[0], latents)

    def score(self, beats: Floats, heads: list[Head], strips: Floats | None = None) -> Floats:
        """`[n, heads]` raw scores, running each network once."""
        scores = {}
        for name in {head.network for head in heads}:
            inputs = beats
            if name in self.manifest.strips:
                assert strips is not None
                inputs = unpack_strips(strips, self.manifest.strips, name).signal
            scores[name] = self.run(name, inputs)
        return np.stack([scores[head.network][:, head.index] for head in heads], axis=1)

    def run(self, network: str, inputs: Floats) -> Floats:
        """All of a predictor network's scores, for the beats or the strips that it takes."""
        return self._in_blocks(lambda x: self.graphs[network](beat=x)[0], inputs)

    def predict(self, beats: Floats, strips: Floats | None = None) -> dict[str, Floats]:
        """`[n]` per outcome, in the outcome's unit. Without strips, only those that need none."""
        outcomes = self.scorable(strips)
        scores = self.score(beats, [own.predictor.head for own in outcomes.values()], strips)
        return {
            name: outcomes[name].to_unit(column)
            for name, column in zip(outcomes, scores.T, strict=True)
        }

    def scorable(self, strips: Floats | None) -> dict[str, Outcome]:
        outcomes = self.manifest.outcomes
        if strips is not None and strips.shape[1]:
            return outcomes
        chosen = {n: own for n, own in outcomes.items() if not self.manifest.takes_strip(n)}
        return chosen or self._refuse_beats(next(iter(outcomes)))

    def strips_for(self, outcomes: Iterable[str], count: int, strips: Floats | None) -> Floats:
        """`strips` if any of these outcomes needs them, or else `[count, 0]`."""
        for name in filter(self.manifest.takes_strip, outcomes):
            if strips is None or strips.shape[1] != strip_width(self.manifest.strips):
                self._refuse_beats(name)
            return strips
        return np.empty((count, 0), np.float32)

    def cost(self, rows: Floats) -> int:
        """How many beats one of these rows is worth."""
        return max(1, math.prod(rows.shape[1:]) // math.prod(self.manifest.shape))

    def input_gradient(self, head: Head, inputs: Floats) -> tuple[Floats, Floats]:
        """The score of each beat or strip, and its gradient."""
        graph = self.graphs[f"{head.network}_gradient"]
        scores, gradient = graph(beat=inputs, weights=self.one_hot(head, len(inputs)))
        return scores[:, head.index], gradient

    def is_stepped_whole(self, head: Head) -> bool:
        """Whether `probe` serves this predictor. Others are given beats or strips as arrays."""
        if head.network in self.manifest.strips:
            return False
        stepped = (
            self.graphs.get(f"{head.network}_fused") or self.graphs[f"{head.network}_gradient"]
        )
        return not stepped.session.fixed_batch

    def context(self, head: Head, residuals: Floats) -> Floats:
        """What a step needs of the part of each beat that the decoder misses."""
        fold = self.graphs.get(f"{head.network}_context")
        return fold(beat=residuals)[0] if fold else residuals

    def probe(self, head: Head, context: Floats) -> Probe:
        """For the score of `residual + decode(latent)`."""
        fixed = context, self.one_hot(head, len(context))
        return stepping_probe(self._executor, self._steps[head.network], fixed, head.index)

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
            if strip := self.manifest.strips.get(head.network):
                signal = np.resize(beats, (2, len(strip.leads), strip.samples))
                outputs += [self.run(head.network, signal), *self.input_gradient(head, signal)]
                continue
            outputs.append(self.score(beats, [head]))
            if self.is_stepped_whole(head):
                context = self.context(head, 0.1 * beats)
                outputs += self.probe(head, context)(latents, np.arange(len(beats)))
                if fused := self.graphs.get(f"{head.network}_fused_scores"):
                    outputs += fused(latent=latents, context=context)
            else:
                outputs += self.input_gradient(head, beats)
        return outputs

    def _step(self, network: str) -> Step:
        def run(graph: str, **feed: Value) -> Sequence[Value]:
            return self.graphs[graph].session.run(feed)

        def fused(latent: Value, context: Value, weights: Value) -> Sequence[Value]:
            return run(f"{network}_fused", latent=latent, context=context, weights=weights)

        def composed(latent: Value, residual: Value, weights: Value) -> Sequence[Value]:
            beat = self._executor.add(run("decoder", latent=latent)[0], residual)
            scores, by_beat = run(f"{network}_gradient", beat=beat, weights=weights)
            return scores, run("decoder_vjp", latent=latent, cotangent=by_beat)[0]

        return fused if f"{network}_fused" in self.graphs else composed

    def _in_blocks(self, function: Callable[[Floats], Floats], rows: Floats) -> Floats:
        if not len(rows):
            return function(np.zeros((1, *rows.shape[1:]), np.float32))[:0]
        parts = self.blocks.map(lambda block: function(rows[block]), len(rows), self.cost(rows))
        return np.concatenate(parts)

    def one_hot(self, head: Head, count: int) -> Floats:
        weights = np.zeros((count, self._widths[head.network]), np.float32)
        weights[:, head.index] = 1
        return weights

    @staticmethod
    def _refuse_beats(outcome: str) -> NoReturn:
        raise InputError(
            f"{outcome} is scored on a whole strip, which these beats don't have; give the "
            "recordings, or beats that this model cut from them"
        )


def fused_files(networks: Iterable[str]) -> set[str]:
    """The optional graphs that hold both the decoder and one of these networks."""
    parts = ("fused", "fused_scores", "context")
    return {f"{network}_{part}.onnx" for network in networks for part in parts}


def disagreement(candidate: Networks, reference: Networks) -> float:
    """The largest difference on fixed inputs, as a share of that output's largest value."""
    pairs = zip(candidate.exercise(), reference.exercise(), strict=True)
    return float(np.max([np.abs(a - b).max() / (np.abs(b).max() + 1e-12) for a, b in pairs]))


def check_agreement(candidate: Networks, reference: Networks) -> None:
    if not (error := disagreement(candidate, reference)) <= _DEVICE_TOLERANCE:
        raise DeviceError(
            f"{candidate.device} differs from {reference.device} by {error:.2g} of the result, "
            f"more than {_DEVICE_TOLERANCE:g}; check the driver, or use the device cpu"
        )


def load_networks(bundle: Bundle, device: str = "auto", threads: int | None = None) -> Networks:
    """A GPU is checked against the CPU first. Only `auto` may settle for the CPU instead."""
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}; use 1 or more")
    on_cpu = Networks(bundle, threads=threads or usable_cores())
    if (resolved := resolve_device(device)) == "cpu":
        return on_cpu
    try:
        on_gpu = Networks(bundle, open_executor(resolved))
        check_agreement(on_gpu, on_cpu)
    except (DeviceError, MemoryError) as error:
        if device != "auto":
            raise DeviceError(str(error)) from error
        log.warning("using the CPU although there is a GPU: %s", error)
        return on_cpu
    return on_gpu
