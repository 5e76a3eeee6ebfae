"""`ekgmorph train`: from recordings and a label table to a bundle on disk."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.rows import Cutting
from ekgmorph.beats.sources import ReadOptions
from ekgmorph.errors import ConflictError, InputError
from ekgmorph.evaluation.figures import Figure, standard_figures, take_readings
from ekgmorph.files import write_durably
from ekgmorph.model.bundle import Bundle, make_bundle, read_bundle, sha256, write_bundle
from ekgmorph.model.networks import load_networks
from ekgmorph.model.strips import NO_STRIPS
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.beat_cache import BeatCache, Shard
from ekgmorph_trainer.cohort import PARTS, Cohort, read_cohort
from ekgmorph_trainer.config import TrainConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import choose_device, fit, to_bundle
from ekgmorph_trainer.refitting import check_base, refit
from ekgmorph_trainer.trade_off import plot_trade_off

_LEAST_BEATS = {"train": 16, "validation": 1, "calibration": 4}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """`records` is each example's row in the label table."""

    examples: Examples
    records: Ints


@dataclass(frozen=True)
class Trained:
    """`figures` are measured on the part named `measured_on`."""

    bundle: Bundle
    measured_on: str
    figures: list[Figure]
    cohort: Cohort
    parts: dict[str, Part]


def train(config: TrainConfig) -> Trained:
    """Write a bundle to `config.out`. After an interruption the same call continues the run."""
    out, work = Path(config.out), Path(config.work or f"{config.out}.work")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ConflictError(f"{out} already exists; remove it, or choose another `out`")
    choose_device(config.device)
    base = read_bundle(config.predictors_from) if config.predictors_from else None
    spec = base.spec if base else config.beat or BeatSpec()
    if base:
        check_base(base, config)
    cutting = Cutting(spec, config.data.every_beat, base.manifest.strips if base else NO_STRIPS)
    cohort = read_cohort(config)
    parts, fingerprint = _cut_and_split(cohort, cutting, config, work)
    examples = {name: part.examples for name, part in parts.items()}
    splits = Splits(examples["train"], examples["validation"], examples["calibration"], fingerprint)
    sizes = {
        name: {"patients": len(set(cohort.patients[part.records])), "beats": len(part.records)}
        for name, part in parts.items()
    }
    provenance = {"every_beat": config.data.every_beat, "parts": sizes}
    if base:
        bundle = refit(base, splits, config, work / "checkpoints", provenance)
    else:
        fitted = fit(splits, config, work / "checkpoints", spec)
        log.info("exporting to ONNX, and checking each graph against PyTorch")
        bundle = to_bundle(fitted, splits, config, spec, provenance)

    measured_on = "test" if len(parts["test"].records) else "validation"
    figures = _measure(bundle, parts[measured_on], cohort, config)
    metrics = {measured_on: [f._asdict() | {"estimate": f.estimate._asdict()} for f in figures]}
    bundle = make_bundle(msgspec.structs.replace(bundle.manifest, metrics=metrics), bundle.graphs)
    write_bundle(bundle, out)
    if config.vae.beta == "auto":
        attempts, plot = bundle.manifest.provenance["betas"], Path(f"{out}-beta.png")
        plot_trade_off(attempts, config.vae.least_r2, plot)
        log.info("chose beta %g; the trade-off is plotted in %s", attempts[-1]["beta"], plot)
    return Trained(bundle, measured_on, figures, cohort, parts)


def beat_batches(examples: Examples) -> Iterator[tuple[Floats, Floats]]:
    """Beats and their labels, which are their strips if a predictor takes any."""
    return ((x.numpy(), y.numpy()) for x, y in examples.in_order(1024, torch.device("cpu")))


def _cut_and_split(
    cohort: Cohort, cutting: Cutting, config: TrainConfig, work: Path
) -> tuple[dict[str, Part], str]:
    data = config.data
    cache = BeatCache(work / "beats", cutting, ReadOptions(data.rate_hz, data.unit, data.leads))
    shards = cache.fill(cohort.paths)
    firsts = np.cumsum([0, *(shard.recordings for shard in shards[:-1])])
    note = _report_skipped(shards, firsts, cohort, work)

    owners = [
        first + np.array(shard.owners, int) for first, shard in zip(firsts, shards, strict=True)
    ]
    files = [cache.beats_file(shard.key) for shard in shards]
    parts = {}
    for name in PARTS:
        rows = [np.flatnonzero(cohort.parts[owner] == name) for owner in owners]
        records = np.concatenate([owner[row] for owner, row in zip(owners, rows, strict=True)])
        if len(records) < _LEAST_BEATS.get(name, 0):
            raise InputError(
                f"the {name} part has {len(records)} beats and needs {_LEAST_BEATS[name]}; "
                + (note or "add recordings of more patients")
            )
        labels = cohort.labels[records]
        if cutting.strips:
            labels = cache.gather_strips(shards, rows, work / f"{name}-strips.npy")
        parts[name] = Part(Examples(files, rows, labels, cutting.spec.shape), records)
    keys = "".join(shard.key for shard in shards).encode()
    return parts, sha256(keys + cohort.labels.tobytes() + cohort.parts.tobytes())


def _report_skipped(shards: list[Shard], firsts: Ints, cohort: Cohort, work: Path) -> str:
    skipped = {
        cohort.paths[first + index]: reason
        for first, shard in zip(firsts, shards, strict=True)
        for index, reason in shard.errors.items()
    }
    listing = work / "skipped.json"
    write_durably(listing, msgspec.json.format(msgspec.json.encode(skipped)))
    if not skipped:
        return ""
    commonest = Counter(skipped.values()).most_common(1)[0][0]
    note = (
        f"{len(skipped):,} of {len(cohort.paths):,} recordings gave no beat and are listed in "
        f"{listing}; the commonest reason: {commonest}"
    )
    log.warning("%s", note)
    return note


def _measure(bundle: Bundle, part: Part, cohort: Cohort, config: TrainConfig) -> list[Figure]:
    networks = load_networks(bundle, "cpu")
    readings = take_readings(networks, beat_batches(part.examples))
    labels = dict(zip(config.outcomes, cohort.labels[part.records].T, strict=True))
    return standard_figures(networks, readings, labels, cohort.patients[part.records])
