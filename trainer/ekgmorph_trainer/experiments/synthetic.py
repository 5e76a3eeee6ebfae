"""Appendix B: the one predictive dimension is the one with least variance.

As in the authors' code, the variances lie on the grid from 0.1 to 1; the appendix says the
standard deviations do.
"""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from ekgmorph.arrays import Floats
from ekgmorph.evaluation.metrics import r_squared
from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.experiments.setting import OUTCOME, Claim, Run, fit_against, write_up

_DIMENSIONS = 50
_POINTS = 10_000
_TEST_POINTS = 5000
_BETAS = {"vae": 0.0, "drvae": 1.56}
_HIDDEN = 50


def reproduce(run: Run) -> str:
    rng = np.random.default_rng(run.seed)
    predictor = _random_predictor(run.seed)
    inputs, test = np.split(_draw(rng, _POINTS + _TEST_POINTS), [_POINTS])
    settings = VaeConfig(
        latents=10, hidden=(), noise_sd=0.1, epochs=run.epochs or 30, learning_rate=0.01
    )
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    by_dimension, *scatters = figure.subplots(1, 3)
    results = {}
    for (name, beta), scatter in zip(_BETAS.items(), scatters, strict=True):
        networks = fit_against(predictor, inputs, settings, beta, run)
        rebuilt = networks.decode(networks.encode(test))
        before, after = (networks.predict(x)[OUTCOME] for x in (test, rebuilt))
        errors = np.square(rebuilt - test).mean(axis=0)
        results[name] = {
            "beta": beta,
            "score_r2": r_squared(before, after)(np.ones(len(test))),
            "x_rmse": float(np.sqrt(errors.mean())),
            "dimension_0_rmse": float(np.sqrt(errors[0])),
        }
        label = f"DR-VAE, beta {beta:g}" if beta else "VAE"
        by_dimension.plot(np.sqrt(errors), label=label)
        scatter.plot(before[:1000], after[:1000], ".", markersize=2)
        scatter.set(title=label, xlabel="score", ylabel="score after reconstruction")
    by_dimension.set(xlabel="dimension; the predictor sees only 0", ylabel="RMSE")
    by_dimension.legend(frameon=False)

    vae, drvae = results.values()
    cost = drvae["x_rmse"] / vae["x_rmse"] - 1
    table = [("Model", "Beta", "R2 of the score", "RMSE of x", "RMSE of dimension 0")]
    table += [(name, *(f"{x:.3f}" for x in own.values())) for name, own in results.items()]  # type: ignore[misc]
    claims = [
        Claim(
            "A VAE loses the predictive dimension",
            f"R2 {vae['score_r2']:.3f}",
            vae["score_r2"] < 0.1,
        ),
        Claim("A DR-VAE recovers it", f"R2 {drvae['score_r2']:.3f}", drvae["score_r2"] > 0.99),
        Claim("That costs little reconstruction", f"RMSE of x {cost:+.1%}", cost <= 0.15),
    ]
    return write_up(run, results, [table], claims, {"synthetic": figure})


def _draw(rng: np.random.Generator, count: int) -> Floats:
    places, spreads = np.linspace(-2, 2, _DIMENSIONS), np.sqrt(np.linspace(0.1, 1, _DIMENSIONS))
    covariance = np.outer(spreads, spreads) * np.exp(
        -15 / 2 * np.subtract.outer(places, places) ** 2
    )
    # The kernel's smallest eigenvalues are zero, to rounding.
    factor = np.linalg.cholesky(covariance + 1e-8 * np.eye(_DIMENSIONS))
    return (rng.standard_normal((count, _DIMENSIONS)) @ factor.T).astype(np.float32)


@torch.no_grad()
def _random_predictor(seed: int) -> nn.Sequential:
    """A tanh MLP that sees only dimension 0. Seed 0 gives the one in the authors' own run."""
    torch.manual_seed(seed)
    first, last = nn.Linear(_DIMENSIONS, _HIDDEN), nn.Linear(_HIDDEN, 1)
    first.weight.zero_()[:, 0].normal_(std=4)
    last.weight.normal_(std=0.25)
    return nn.Sequential(first, nn.Tanh(), last)
