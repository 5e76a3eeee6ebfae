"""From split arrays of any shape to a bundle: predictors, then the DR-VAE, then export."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from ekgmorph import __version__
from ekgmorph.errors import DeviceError
from ekgmorph.files import make_private_folder
from ekgmorph.model.bundle import Bundle, make_bundle, sha256
from ekgmorph.model.devices import resolve_hardware
from ekgmorph.model.manifest import (
    FORMAT,
    FORMAT_VERSION,
    Head,
    LatentSpace,
    Manifest,
    Outcome,
    Scorer,
)
from ekgmorph.model.trend import trend_file
from ekgmorph.morph.engine import reconstruction_error
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.config import Architecture, FitConfig
from ekgmorph_trainer.examples import Splits
from ekgmorph_trainer.export import export_autoencoder, export_fused, export_predictor
from ekgmorph_trainer.loop import Stage, apply
from ekgmorph_trainer.population import describe_latents, fit_trend
from ekgmorph_trainer.predictor_fit import FittedPredictor, check_labels, fit_predictor
from ekgmorph_trainer.vae_fit import Attempt, Autoencoder, Critic, fit_vae

_CHECKED_BEATS = 64
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Fitted:
    """Frozen PyTorch networks on the CPU. `predictors` has a "predictor", and maybe a "judge"."""

    vae: Autoencoder
    attempts: list[Attempt]
    predictors: dict[str, FittedPredictor]

    @cached_property
    def encoder(self) -> nn.Sequential:
        return self.vae.encoder()

    @cached_property
    def decoder(self) -> nn.Sequential:
        return self.vae.decoder()


def fit(
    splits: Splits,
    config: FitConfig,
    work: Path,
    spec: BeatSpec | None = None,
    given: FittedPredictor | None = None,
) -> Fitted:
    """Each stage keeps a checkpoint in `work`, and continues one made with the same settings.

    With a predictor `given`, only the DR-VAE is fitted.
    """
    if not given:
        check_labels(splits, config)
    device = choose_device(config.device)
    stage = stages(config, device, work, splits.fingerprint, config.outcomes, config.predictor)
    architecture, teachers = config.predictor.architecture, config.predictor.teachers
    main = given or fit_predictor(architecture, splits, spec, config, stage("predictor"), teachers)
    predictors = {"predictor": main}
    if config.predictor.judge and not given:
        other: Architecture = "mlp" if architecture == "conv" else "conv"
        predictors["judge"] = fit_predictor(other, splits, spec, config, stage("judge"))

    scored = (
        own.with_labels(apply(main.network, own, device))
        for own in (splits.train, splits.validation)
    )
    critic = Critic(lambda changed, *_: main.network(changed), len(config.exported), *scored)
    vae, attempts = fit_vae(critic, config.vae, lambda beta: stage("autoencoder", config.vae, beta))
    main.network.cpu()
    return Fitted(vae, attempts, predictors)


def stages(
    config: FitConfig, device: torch.device, work: Path, *shared: object
) -> Callable[..., Stage]:
    """Makes a stage from its name, and whatever besides `shared` its result depends on."""
    make_private_folder(work)

    def stage(name: str, *settings: object) -> Stage:
        key = sha256(msgspec.json.encode([__version__, config.seed, *shared, *settings]))[:16]
        return Stage(name, config.seed, device, work / f"{name}-{key}.pt")

    return stage


def choose_device(name: str) -> torch.device:
    if name == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device(resolve_hardware(name))
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise DeviceError(
                "this build of PyTorch has no CUDA; install one, or use the device cpu"
            )
        # Without these a seed doesn't fix the result.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True
    return device


def to_bundle(
    fitted: Fitted,
    splits: Splits,
    config: FitConfig,
    spec: BeatSpec | None = None,
    provenance: dict[str, Any] | None = None,
) -> Bundle:
    beats, _ = next(splits.calibration.in_order(_CHECKED_BEATS, _CPU))
    graphs, latent = describe_autoencoder(fitted.vae, splits, config.seed)
    for role, predictor in fitted.predictors.items():
        graphs |= export_predictor(role, predictor.network, beats)
    network = fitted.predictors["predictor"].network
    graphs |= export_fused("predictor", network, fitted.encoder, fitted.decoder, beats)

    sample = splits.train.sampled(config.seed)
    latents, scores = (apply(own, sample, _CPU) for own in (fitted.encoder, network))
    outcomes = {}
    for index, name in enumerate(config.exported):
        kind, unit = config.outcomes[name].kind, config.outcomes[name].unit
        scorers = {
            role: Scorer(Head(role, index), predictor.references[index], predictor.is_smooth)
            for role, predictor in fitted.predictors.items()
        }
        knots, graphs[trend_file(name)] = fit_trend(latents, scores[:, index])
        unit = "probability" if kind == "binary" else unit
        outcomes[name] = Outcome(kind, unit, scorers["predictor"], scorers.get("judge"), knots)

    # No paths: a bundle is shared, and they may name people.
    settings = {key: getattr(config, key) for key in ("seed", "outcomes", "predictor", "vae")}
    manifest = Manifest(
        FORMAT,
        FORMAT_VERSION,
        name=config.name,
        shape=splits.train.shape,
        spec=spec,
        outcomes=outcomes,
        provenance={
            "ekgmorph": __version__,
            "torch": str(torch.__version__),
            **msgspec.to_builtins(settings),
            "betas": [attempt._asdict() for attempt in fitted.attempts],
            **(provenance or {}),
        },
        metrics={},
        files={},
        latent=latent,
    )
    return make_bundle(manifest, graphs)


def describe_autoencoder(
    vae: Autoencoder, splits: Splits, seed: int
) -> tuple[dict[str, bytes], LatentSpace]:
    """Its files for a bundle, and where real beats lie in it."""
    encoder, decoder = vae.encoder(), vae.decoder()
    beats, _ = next(splits.calibration.in_order(_CHECKED_BEATS, _CPU))
    errors = [
        reconstruction_error(inputs.numpy(), decoder(encoder(inputs)).numpy())
        for inputs, _ in splits.calibration.in_order(4096, _CPU)
    ]
    latents = apply(encoder, splits.train.sampled(seed), _CPU)
    files = export_autoencoder(encoder, decoder, beats) | vae.files()
    return files, describe_latents(latents, np.concatenate(errors))
