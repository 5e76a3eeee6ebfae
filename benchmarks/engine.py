"""The engine beside batched PyTorch autograd, with the same networks, steps and threads.

The networks have the trainer's default sizes. They are fitted here, briefly, to beats sampled from
the shipped model and to its scores, so no data are needed.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import median_seconds

import ekgmorph
from ekgmorph.api import model_of
from ekgmorph.arrays import Floats
from ekgmorph.model.networks import load_networks
from ekgmorph.morph.engine import TOLERANCE
from ekgmorph_trainer.config import (
    Architecture,
    FitConfig,
    OutcomeConfig,
    PredictorConfig,
    VaeConfig,
)
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import Fitted, fit, to_bundle

OUTCOME = "mi"
STEPS, CORRECTIONS, LONGEST_STEP = 16, 3, 2.0


def fit_model(architecture: Architecture, threads: int) -> tuple[Fitted, ekgmorph.Model]:
    shipped = ekgmorph.load_model(device="cpu")
    beats = shipped.sample(4000)
    risk = shipped.predict(beats)[OUTCOME]
    labels = (np.random.default_rng(0).random(len(beats)) < risk).astype(np.float32)[:, None]
    parts = np.split(np.arange(len(beats)), [3300, 3500])
    train, validation, calibration = (Examples.of_arrays(beats[p], labels[p]) for p in parts)
    splits = Splits(train, validation, calibration, "benchmark")
    config = FitConfig(
        outcomes={OUTCOME: OutcomeConfig("binary")},
        device="cpu",
        predictor=PredictorConfig(architecture, judge=False, epochs=2),
        vae=VaeConfig(epochs=1),
    )
    with tempfile.TemporaryDirectory() as work:
        fitted = fit(splits, config, Path(work), shipped.spec)
    bundle = to_bundle(fitted, splits, config, shipped.spec)
    return fitted, model_of(load_networks(bundle, "cpu", threads))


def morph_with_autograd(
    fitted: Fitted, covariance: torch.Tensor, beats: Floats, target: float, tolerance: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Latent paths and their scores: 16 steps in score, then up to 3 corrections."""
    predictor = fitted.predictors["predictor"].network
    inputs = torch.from_numpy(beats)
    latent = fitted.encoder(inputs)
    residual = inputs - fitted.decoder(latent)

    def evaluate(at: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        at = at.detach().requires_grad_()
        score = predictor(residual + fitted.decoder(at))[:, 0]
        return score.detach(), torch.autograd.grad(score.sum(), at)[0]

    score, gradient = evaluate(latent)
    latents, scores = [latent], [score]
    for step in range(1, STEPS + CORRECTIONS + 1):
        if step > STEPS and (score - target).abs().max() <= tolerance:
            break
        goal = scores[0] + (target - scores[0]) * min(step / STEPS, 1)
        heading = torch.nn.functional.normalize(gradient @ covariance)
        length = (goal - score) / (gradient * heading).sum(dim=1)
        latent = latent + length.clamp(-LONGEST_STEP, LONGEST_STEP)[:, None] * heading
        score, gradient = evaluate(latent)
        latents[STEPS:], scores[STEPS:] = [], []
        latents.append(latent)
        scores.append(score)
    return torch.stack(latents, dim=1), torch.stack(scores, dim=1)


def compare(fitted: Fitted, model: ekgmorph.Model, count: int, rounds: int) -> dict[str, float]:
    beats = ekgmorph.load_model(device="cpu").sample(count, seed=1)
    reference = model.outcomes[OUTCOME].predictor.reference
    covariance = torch.from_numpy(model.networks.latent_covariance)

    def engine() -> ekgmorph.Morphs:
        return model.morph(beats, OUTCOME, "p90")

    def autograd() -> tuple[torch.Tensor, torch.Tensor]:
        target = reference.percentiles[90]
        return morph_with_autograd(fitted, covariance, beats, target, TOLERANCE * reference.std)

    ours, theirs = engine(), autograd()[0].numpy()
    apart = np.linalg.norm(ours.latents[:, -1] - theirs[:, -1], axis=1)
    travelled = np.linalg.norm(ours.latents[:, -1] - ours.latents[:, 0], axis=1)
    difference = float(np.median(apart / np.maximum(travelled, 1e-6)))
    if difference > 0.05 or (ours.status == "reached").mean() < 0.95:
        raise SystemExit(f"the two disagree: {ours}, with end points {difference:.1%} apart")
    seconds = median_seconds({"engine": engine, "autograd": autograd}, rounds)
    return {name: count / spent for name, spent in seconds.items()} | {"difference": difference}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and 1,024 beats only")
    parser.add_argument("--json", action="store_true", help="end with the ratios at 1,024 beats")
    arguments = parser.parse_args()

    ratios, lines = {}, []
    for architecture in ("mlp", "conv"):
        fitted, model = fit_model(architecture, arguments.threads)
        torch.set_num_threads(arguments.threads)
        for count in (1024,) if arguments.quick else (1, 64, 1024):
            rounds = (5 if architecture == "mlp" else 1) * (1 if arguments.quick else 3)
            rates = compare(fitted, model, count, rounds * (5 if count < 1024 else 1))
            ratios[architecture] = round(rates["engine"] / rates["autograd"], 2)
            lines.append(
                f"| {architecture} | {count:,} | {rates['engine']:,.0f} | {rates['autograd']:,.0f} "
                f"| {ratios[architecture]:.1f} | {rates['difference']:.1%} |"
            )
    print("| Predictor | Beats | Engine, beats/s | PyTorch, beats/s | Ratio | End points apart |")
    print("|---|---|---|---|---|---|", *lines, sep="\n")
    if arguments.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
