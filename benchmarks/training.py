"""The trainer beside a plain `DataLoader` loop: time to the same validation loss.

Both fit the same networks, without augmentation. Each side's time is that of its shortest schedule
that reaches the loss that the plain loop has after 12 epochs, within a thousandth. Both keep their
best epoch. A predictor's loss varies by 2% with the seed, so it is the mean of three.
"""

import argparse
import bisect
import copy
import itertools
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row, public_data
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from twins import twin

import ekgmorph
from ekgmorph_trainer.config import FitConfig, OutcomeConfig, PredictorConfig, VaeConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.loop import Stage
from ekgmorph_trainer.predictor_fit import fit_to_labels
from ekgmorph_trainer.predictors import build_predictor
from ekgmorph_trainer.ptbxl_labels import label_rows
from ekgmorph_trainer.vae import Vae
from ekgmorph_trainer.vae_fit import Critic, fit_vae
from ekgmorph_trainer.vae_start import start_vae

SCHEDULES, GOAL_EPOCHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24), 12
VALIDATION = 1500
COLUMNS = ("age", "bbb", "st_elevation", "mi")

Loss = Callable[[nn.Module, Tensor, Tensor], Tensor]
Data = tuple[Tensor, Tensor]


def plain_loop(
    network: nn.Module, loss: Loss, data: Data, settings: PredictorConfig | VaeConfig, epochs: int
) -> nn.Module:
    train, validation = (TensorDataset(*(x[own] for x in data)) for own in _parts())
    loader = DataLoader(train, settings.batch_size, shuffle=True, drop_last=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay)
    steps = epochs * len(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, steps)
    best: list = []
    for _ in range(epochs):
        network.train()
        for batch in loader:
            optimiser.zero_grad()
            loss(network, *batch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            measured = sum(loss(network.eval(), *batch) for batch in DataLoader(validation, 500))
        if not best or measured < best[0]:
            best = [measured, copy.deepcopy(network.state_dict())]
    network.load_state_dict(best[1])
    return network


def race(
    name: str, loss: Loss, data: Data, seeds: int, **rivals: Callable[[int, int], nn.Module]
) -> np.ndarray:
    def run_once(rival: str, epochs: int, seed: int) -> tuple[float, float]:
        torch.manual_seed(seed)
        started = time.perf_counter()
        network = rivals[rival](epochs, seed).eval()
        spent = time.perf_counter() - started
        with torch.no_grad():
            return spent, float(loss(network, *(x[-VALIDATION:] for x in data)))

    @cache
    def run(rival: str, epochs: int) -> np.ndarray:
        return np.mean([run_once(rival, epochs, seed) for seed in range(seeds)], axis=0)

    best, goal = {}, run("plain", GOAL_EPOCHS)[1]
    for rival in ("ours", "plain"):
        is_enough = lambda epochs, rival=rival: run(rival, epochs)[1] <= 1.001 * goal  # noqa: E731
        longest = SCHEDULES.index(GOAL_EPOCHS) if rival == "plain" else len(SCHEDULES)
        at = bisect.bisect_left(SCHEDULES, True, hi=longest, key=is_enough)
        best[rival] = (
            (*run(rival, SCHEDULES[at]), SCHEDULES[at]) if at < len(SCHEDULES) else (math.nan, 0, 0)
        )
    cells = (
        f"{spent:.1f} ({epochs} epochs)" if epochs else "not reached"
        for spent, _, epochs in best.values()
    )
    print_row(name, f"{goal:.4g}", *cells, f"{best['plain'][0] / best['ours'][0]:.1f}")
    return np.array([spent for spent, *_ in best.values()])


def predictor_race(architecture: str, data: Data, stage: Callable[..., Stage]) -> np.ndarray:
    def loss(network: nn.Module, beats: Tensor, labels: Tensor) -> Tensor:
        scores = network(beats)
        binary = nn.functional.binary_cross_entropy_with_logits(scores[:, 1:], labels[:, 1:])
        return binary + nn.functional.smooth_l1_loss(scores[:, 0], labels[:, 0], beta=0.3)

    def ours(epochs: int, seed: int) -> nn.Module:
        train, validation = _examples(data)
        outcomes = {"age": OutcomeConfig("numeric")}
        outcomes |= dict.fromkeys(COLUMNS[1:], OutcomeConfig("binary", weight=1 / 3))
        config = FitConfig(outcomes=outcomes, predictor=PredictorConfig(epochs=epochs))
        splits = Splits(train, validation, validation, "")
        return fit_to_labels(architecture, splits, None, config, replace(stage(), seed=seed))

    def plain(epochs: int, _seed: int) -> nn.Module:
        network = build_predictor(architecture, data[0], len(COLUMNS), PredictorConfig())
        return plain_loop(network, loss, data, PredictorConfig(), epochs)

    return race(f"{architecture} predictor", loss, data, 3, ours=ours, plain=plain)


def vae_race(architecture: str, beats: Tensor, stage: Callable[..., Stage]) -> np.ndarray:
    predictor, settings = twin(architecture).predictor, VaeConfig()
    data = beats, predictor(beats)
    precision = 1 / data[1].var(dim=0)

    def loss(vae: Vae, beats: Tensor, scores: Tensor) -> Tensor:
        mean, log_variance = vae.posterior(beats)
        noise = torch.randn_like(mean) * (log_variance / 2).exp()
        decoded, total = vae.reconstruct(mean + noise, beats)
        total = total + (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        missed = (predictor(decoded) - scores).square() @ precision
        return (total + settings.beta * missed.sum()) / beats.numel()

    def ours(epochs: int, _seed: int) -> nn.Module:
        critic = Critic(lambda changed, *_: predictor(changed), len(precision), *_examples(data))
        return fit_vae(critic, VaeConfig(epochs=epochs), stage)[0]

    def plain(epochs: int, _seed: int) -> nn.Module:
        """It has our whitening axes, but PyTorch's random weights, and a rate to suit those."""
        vae = start_vae(beats, beats.flatten(1)[:0], settings, None)
        vae.to_posterior.reset_parameters()
        vae.to_coefficients.reset_parameters()
        return plain_loop(vae, loss, data, VaeConfig(learning_rate=5e-3), epochs)

    return race(f"DR-VAE against the {architecture}", loss, data, 1, ours=ours, plain=plain)


def _parts() -> tuple[slice, slice]:
    return slice(-VALIDATION), slice(-VALIDATION, None)


def _examples(data: Data) -> list[Examples]:
    return [Examples.of_arrays(*(x[own].numpy() for x in data)) for own in _parts()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=6000)
    torch.set_num_threads(1)
    root = public_data() / "ptbxl"
    rows = [row for row in label_rows(root) if not row["split"]][: parser.parse_args().records]
    by_path = {str(root / str(row["recording"])): row for row in rows}
    beats = ekgmorph.load_model(device="cpu").beats(by_path)
    labels = torch.tensor([[by_path[id_][name] for name in COLUMNS] for id_ in beats.ids])
    ages = labels[:-VALIDATION, 0]
    labels[:, 0] = (labels[:, 0] - ages.mean()) / ages.std()
    signal, numbers = torch.from_numpy(beats.signal), itertools.count()

    print_header("Stage", "Validation loss", "ekgmorph, s", "Plain loop, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:

        def stage(*_: object) -> Stage:
            return Stage("timing", 0, torch.device("cpu"), Path(folder, f"{next(numbers)}.pt"))

        for kind in ("mlp", "conv"):
            ours, plain = predictor_race(kind, (signal, labels), stage) + vae_race(
                kind, signal, stage
            )
            print_row(f"both, {kind}", "", f"{ours:.1f}", f"{plain:.1f}", f"{plain / ours:.1f}")


if __name__ == "__main__":
    main()
