"""A new DR-VAE for a bundle's own predictors, which needs no labels: the paper's setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from ekgmorph.errors import InputError
from ekgmorph.files import make_private_folder
from ekgmorph.model.bundle import Bundle, make_bundle
from ekgmorph.model.manifest import Head, Scorer
from ekgmorph.model.networks import Networks, fused_files, load_networks
from ekgmorph.model.trend import trend_file
from ekgmorph.morph.probes import scores_after, strips_with_overlay
from ekgmorph_trainer.calibration import describe_scores
from ekgmorph_trainer.config import TrainConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import choose_device, describe_autoencoder, stages
from ekgmorph_trainer.loop import apply
from ekgmorph_trainer.population import fit_trend
from ekgmorph_trainer.vae import STATE_FILE
from ekgmorph_trainer.vae_fit import Critic, fit_vae

_CPU = torch.device("cpu")
_BATCH = 256


def check_base(base: Bundle, config: TrainConfig) -> None:
    for name in config.against:
        base.manifest.outcome(name)
    if config.vae.fine_tune and STATE_FILE not in base.files:
        raise InputError("that bundle's autoencoder cannot be fine-tuned; remove `fine_tune`")


def refit(
    base: Bundle, splits: Splits, config: TrainConfig, work: Path, provenance: dict[str, Any]
) -> Bundle:
    """The examples' labels are their strips."""
    outcomes, networks = base.manifest.outcomes, load_networks(base, config.device)
    heads = [outcomes[name].predictor.head for name in config.against or outcomes]
    make_private_folder(work)
    train, validation = (
        _scored(networks, heads, examples, work / f"{name}-scores.npy")
        for name, examples in (("train", splits.train), ("validation", splits.validation))
    )
    critic = Critic(
        lambda changed, original, strips: _Scores.apply(changed, original, strips, networks, heads),  # type: ignore[no-untyped-call]
        len(heads),
        train,
        validation,
    )
    stage = stages(
        config, choose_device(config.device), work, splits.fingerprint, base.digest, heads
    )
    saved = base.files[STATE_FILE] if config.vae.fine_tune else None
    vae, attempts = fit_vae(
        critic, config.vae, lambda beta: stage("autoencoder", config.vae, beta), saved
    )

    files, latent = describe_autoencoder(vae, splits, config.seed)
    every_head = [outcome.predictor.head for outcome in outcomes.values()]
    sample = splits.train.sampled(config.seed)
    latents = apply(vae.encoder(), sample, _CPU)
    scores, held_out = (_score(networks, every_head, own) for own in (sample, splits.calibration))
    refitted = {}
    for column, (name, outcome) in enumerate(outcomes.items()):
        knots, files[trend_file(name)] = fit_trend(latents, scores[:, column])
        scorer = outcome.predictor
        if not scorer.reference.count:
            scorer = Scorer(scorer.head, describe_scores(outcome.kind, held_out[:, column], None))
        refitted[name] = msgspec.structs.replace(outcome, predictor=scorer, trend_knots=knots)

    settings = {
        "base": base.digest,
        "against": config.against,
        "seed": config.seed,
        "vae": config.vae,
    }
    provenance = base.manifest.provenance | msgspec.to_builtins(settings) | provenance
    manifest = msgspec.structs.replace(
        base.manifest,
        name=config.name,
        outcomes=refitted,
        latent=latent,
        provenance=provenance | {"betas": [attempt._asdict() for attempt in attempts]},
    )
    # A fused graph holds the old decoder.
    fused = fused_files(head.network for head in every_head)
    return make_bundle(manifest, {k: v for k, v in base.graphs.items() if k not in fused} | files)


def _score(networks: Networks, heads: list[Head], examples: Examples) -> np.ndarray:
    batches = examples.in_order(_BATCH, _CPU)
    return np.concatenate(
        [networks.score(x.numpy(), heads, strips.numpy()) for x, strips in batches]
    )


def _scored(networks: Networks, heads: list[Head], examples: Examples, file: Path) -> Examples:
    """With scores before the strips, in a file, since strips may be larger than memory."""
    shape = len(examples), len(heads) + examples.labels.shape[1]
    labels = np.lib.format.open_memmap(file, "w+", np.float32, shape)
    labels[:, : len(heads)], labels[:, len(heads) :] = (
        _score(networks, heads, examples),
        examples.labels,
    )
    return examples.with_labels(labels)


class _Scores(torch.autograd.Function):
    """Lets PyTorch differentiate through ONNX Runtime, with the bundle's own gradient graphs."""

    @staticmethod
    def forward(
        context: Any,
        changed: Tensor,
        original: Tensor,
        strips: Tensor,
        networks: Networks,
        heads: Sequence[Head],
    ) -> Tensor:
        beats, change, rows = (x.cpu().numpy() for x in (original, changed - original, strips))
        context.given = networks, heads, beats, rows, change
        return changed.new_tensor(scores_after(networks, heads, beats, rows, change))

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        networks, heads, beats, strips, change = context.given
        total, by_head = np.zeros_like(change), cotangents[0].cpu().numpy()
        for network, head in {head.network: head for head in heads}.items():
            weights = sum(
                networks.one_hot(own, len(beats)) * by_head[:, [column]]
                for column, own in enumerate(heads)
                if own.network == network
            )
            graph = networks.graphs[f"{network}_gradient"]
            if network in networks.manifest.strips:
                signal, overlay = strips_with_overlay(networks, head, strips)
                total += overlay.transposed(
                    graph(beat=signal + overlay(change), weights=weights)[1]
                )
            else:
                total += graph(beat=beats + change, weights=weights)[1]
        return cotangents[0].new_tensor(total), None, None, None, None
