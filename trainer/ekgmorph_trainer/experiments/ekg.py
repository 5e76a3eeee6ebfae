"""Appendices D and E, figures 2 to 4: morphs of ST elevation in V1, II and V5, on PTB-XL.

The paper morphs between the second and ninth deciles of a cohort that is one third positive.
PTB-XL's ninth decile is nearly all negative, so these go between "low" and "high".
"""

import shutil
from itertools import product
from typing import Any

import msgspec
import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.morph.engine import morph_arrays
from ekgmorph.morph.frames import Frames
from ekgmorph.morph.request import MorphRequest
from ekgmorph.morph.stepping import STATUSES
from ekgmorph.morph.summary import Summary, SummaryBuilder
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.config import PredictorConfig, TrainConfig, VaeConfig
from ekgmorph_trainer.experiments import ekg_write_up
from ekgmorph_trainer.experiments.ekg_write_up import BETAS, TARGETS
from ekgmorph_trainer.experiments.setting import Run, our_beta, write_up
from ekgmorph_trainer.ptbxl import make_config
from ekgmorph_trainer.ptbxl_labels import label_rows
from ekgmorph_trainer.training import train

_OUTCOME = "st_elevation"
_SPEC = BeatSpec(leads=("V1", "II", "V5"))
_MORPHS = 1024
_MOST_VARIANCE = 0.99


def reproduce(run: Run) -> str:
    if not run.data:
        raise InputError("give --data, the folder that holds PTB-XL's ptbxl_database.csv")
    rows = label_rows(run.data)
    recipe = make_config(run.data.resolve(), run.work / "bundle", run.work, rows)
    summaries: dict[tuple[float, str], list[Summary]] = {key: [] for key in product(BETAS, TARGETS)}
    records = []
    for seed in range(run.seed, run.seed + (run.seeds or 3)):
        variance = 0.0  # of the score, known once the first run has fitted the predictor
        for beta in BETAS:
            shutil.rmtree(recipe.out, ignore_errors=True)
            trained = train(_config(recipe, run, seed, our_beta(beta, variance)))
            networks = load_networks(trained.bundle, run.device)
            variance = networks.manifest.outcomes[_OUTCOME].predictor.reference.std ** 2
            beats = np.concatenate([part.examples.whole() for part in trained.parts.values()])
            fitted = {figure.measure: figure.estimate.value for figure in trained.figures}
            for to in TARGETS:
                summaries[beta, to].append(summary := _morph(networks, beats, to))
                records.append(
                    {"seed": seed, "beta": beta, "to": to} | fitted | _variation(summary)
                )
        if seed == run.seed:
            data_table = ekg_write_up.data_table(trained, rows)
    figures = ekg_write_up.figures(summaries, _SPEC)
    tables = [data_table, ekg_write_up.variation_table(records)]
    return write_up(run, {"runs": records}, tables, ekg_write_up.claims(records), figures)


def _config(recipe: TrainConfig, run: Run, seed: int, beta: float) -> TrainConfig:
    """The shipped recipe's labels, of which only ST elevation is kept as an outcome."""
    replace = msgspec.structs.replace
    return replace(
        recipe,
        seed=seed,
        device=run.device,
        beat=_SPEC,
        outcomes={
            name: replace(outcome, auxiliary=name != _OUTCOME, trees_share=0)
            for name, outcome in recipe.outcomes.items()
        },
        predictor=PredictorConfig("mlp", judge=False, epochs=run.epochs or 20),
        vae=VaeConfig(latents=30, noise_sd=0.1, beta=beta, epochs=run.epochs or 20),
    )


def _morph(networks: Networks, beats: Floats, to: str) -> Summary:
    """The paper's morph: along the plain gradient, from the reconstruction."""
    scorer, latents = networks.manifest.outcomes[_OUTCOME].predictor, networks.encode(beats)
    start = scorer.reference.low if to == "high" else scorer.reference.high
    chosen = np.argsort(np.abs(networks.score(beats, [scorer.head])[:, 0] - start))[:_MORPHS]
    starts = networks.decode(latents[chosen])
    request = MorphRequest(outcome=_OUTCOME, to=to, direction="gradient")
    paths = morph_arrays(networks, starts, request, latents=latents[chosen])
    builder = SummaryBuilder(_SPEC.shape)
    builder.add(
        Frames(starts, paths.lines.latents(), networks.cpu_decoder),
        np.array(STATUSES)[paths.status],
    )
    return builder.build()


def _variation(summary: Summary) -> dict[str, Any]:
    total = float(summary.eigenvalues.sum())
    dimensions = np.count_nonzero(summary.eigenvalues.cumsum() < _MOST_VARIANCE * total) + bool(
        total
    )
    return {"reached": summary.count, "total variance": total, "dimensions": int(dimensions)}
