"""Appendix C and figure 1: the only predictive pixels are a small cross in a digit's corner."""

import gzip
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.experiments.setting import Claim, Run, fit_against, write_up
from ekgmorph_trainer.predictors import linear_layer

_SIDE = 28
_HEADER_BYTES = 16
_CROSS = ([2, 1, 3, 2, 2], [2, 2, 2, 1, 3])
_BETAS = (0.0, 0.001, 0.0025, 0.005)
_SHOWN = 10


def reproduce(run: Run) -> str:
    rng = np.random.default_rng(run.seed)
    train, test = (_with_cross(_read(run.data, part), rng) for part in ("train", "t10k"))
    weights = torch.zeros(_SIDE, _SIDE)
    weights[_CROSS] = 4
    predictor = nn.Sequential(nn.Flatten(), linear_layer(weights.view(1, -1), torch.tensor([-4.0])))
    settings = VaeConfig(
        latents=10, hidden=(400,), likelihood="bernoulli", epochs=run.epochs or 200, batch_size=256
    )
    images = {"population": test}
    for beta in _BETAS:
        networks = fit_against(predictor, train, settings, beta, run)
        images[f"beta {beta:g}"] = networks.decode(networks.encode(test))
    spreads = {name: float(x[:, *_CROSS].std(axis=0).mean()) for name, x in images.items()}
    errors = {name: float(np.sqrt(np.square(x - test).mean())) for name, x in images.items()}
    shares = {name: spread / spreads["population"] for name, spread in spreads.items()}

    table = [("Images", "Standard deviation of the cross", "Of the population's", "RMSE")]
    table += [(x, f"{spreads[x]:.3f}", f"{shares[x]:.0%}", f"{errors[x]:.3f}") for x in images]
    plain, guided = shares["beta 0"], shares["beta 0.0025"]
    claims = [
        Claim(
            "A VAE gives every cross the average value", f"{plain:.0%} of the spread", plain < 0.1
        ),
        Claim("Beta 0.0025 recovers nearly all its spread", f"{guided:.0%} of it", guided >= 0.9),
    ]
    results = {"epochs": settings.epochs, "cross_std": spreads, "rmse": errors}
    return write_up(run, results, [table], claims, {"figure-1": _figure(images, spreads)})


def _read(folder: Path | None, part: str) -> Floats:
    name = f"{part}-images-idx3-ubyte.gz"
    if not folder or not (folder / name).is_file():
        raise InputError(f"give --data, the folder that holds MNIST's {name}")
    pixels = np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8)
    return pixels[_HEADER_BYTES:].reshape(-1, _SIDE, _SIDE) / np.float32(255)


def _with_cross(images: Floats, rng: np.random.Generator) -> Floats:
    images[:, *_CROSS] = rng.random((len(images), 1))
    return images


def _figure(images: dict[str, Floats], spreads: dict[str, float]) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    rows = {"population": "test images", "beta 0": "VAE", "beta 0.005": "DR-VAE, beta 0.005"}
    axes = figure.subplot_mosaic([[name, "bars"] for name in rows], width_ratios=(3, 2))
    for name, title in rows.items():
        axes[name].imshow(np.hstack(list(images[name][:_SHOWN])), cmap="gray", vmin=0, vmax=1)
        axes[name].set(title=title, xticks=[], yticks=[])
    order = [*list(spreads)[1:], "population"]
    axes["bars"].bar([x.removeprefix("beta ") for x in order], [spreads[x] for x in order])
    axes["bars"].set(xlabel="beta", ylabel="standard deviation of the cross")
    return figure
