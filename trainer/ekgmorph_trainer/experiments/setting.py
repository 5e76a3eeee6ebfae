"""What the experiments share: the authors' scale of beta, a given predictor, and the write-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from ekgmorph.arrays import Floats
from ekgmorph.model.bundle import sha256
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.tables.writing import markdown_table
from ekgmorph_trainer.calibration import describe_scores
from ekgmorph_trainer.config import FitConfig, OutcomeConfig, VaeConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import fit, to_bundle
from ekgmorph_trainer.predictor_fit import FittedPredictor

OUTCOME = "score"
# The authors sum their penalty over a batch of this size, and average the rest of the loss.
_AUTHORS_BATCH = 1024


@dataclass(frozen=True)
class Run:
    """`epochs` and `seeds` are None for the experiment's own defaults."""

    out: Path
    data: Path | None = None
    seed: int = 0
    seeds: int | None = None
    epochs: int | None = None
    device: str = "auto"

    @property
    def work(self) -> Path:
        return self.out / "work"


class Claim(NamedTuple):
    paper: str
    found: str
    holds: bool


def our_beta(authors_beta: float, score_variance: float) -> float:
    return authors_beta * _AUTHORS_BATCH * score_variance


def fit_against(
    predictor: nn.Sequential, inputs: Floats, settings: VaeConfig, authors_beta: float, run: Run
) -> Networks:
    """The exported model. A twentieth of `inputs` is held out for validation."""
    scores = predictor.requires_grad_(False)(torch.from_numpy(inputs)).numpy()
    parts = np.split(np.arange(len(inputs)), [len(inputs) // 20])
    held_out, train = (Examples.of_arrays(inputs[part], scores[part]) for part in parts)
    splits = Splits(train, held_out, held_out, sha256(inputs[:100].tobytes() + scores.tobytes()))
    config = FitConfig(
        outcomes={OUTCOME: OutcomeConfig("numeric")},
        seed=run.seed,
        device=run.device,
        vae=msgspec.structs.replace(settings, beta=our_beta(authors_beta, float(scores.var()))),
    )
    given = FittedPredictor(predictor, [describe_scores("numeric", scores[:, 0], None)])
    return load_networks(
        to_bundle(fit(splits, config, run.work, given=given), splits, config), "cpu"
    )


def write_up(
    run: Run,
    results: dict[str, Any],
    tables: Sequence[Sequence[Sequence[str]]],
    claims: Sequence[Claim],
    figures: dict[str, Figure],
) -> str:
    """Write `results.json`, `results.md` and the figures, and give the text."""
    verdicts = [(c.paper, c.found, "reproduced" if c.holds else "not reproduced") for c in claims]
    every_table = [*tables, [("The paper's claim", "Found here", "Verdict"), *verdicts]]
    text = "\n\n".join(map(markdown_table, every_table))
    (run.out / "results.md").write_text(text + "\n", encoding="utf-8")
    (run.out / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    for name, figure in figures.items():
        figure.savefig(run.out / f"{name}.png", dpi=100)
    return text
