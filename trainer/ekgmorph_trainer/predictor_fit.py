"""Fitting one calibrated predictor network to every outcome."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ekgmorph.errors import InputError
from ekgmorph.model.manifest import Reference
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.augmentation import augment, mix
from ekgmorph_trainer.calibration import calibrate, describe_scores
from ekgmorph_trainer.config import Architecture, FitConfig
from ekgmorph_trainer.examples import Splits
from ekgmorph_trainer.loop import Stage, apply, optimise
from ekgmorph_trainer.predictors import build_predictor, for_inference, linear_layer

# In standard deviations. Beyond this a numeric error counts linearly, so a typo can't dominate.
_HUBER_WIDTH = 0.3


@dataclass(frozen=True)
class FittedPredictor:
    """`network` is frozen, and gives a calibrated score for each exported outcome."""

    network: nn.Sequential
    references: list[Reference]


def check_labels(splits: Splits, config: FitConfig) -> None:
    """Refuse, before any training, an outcome that could not be learnt or calibrated."""
    for column, (name, outcome) in enumerate(config.outcomes.items()):
        parts = {"training": splits.train, "calibration": splits.calibration}
        for part, examples in list(parts.items())[: 1 if outcome.auxiliary else 2]:
            labels = examples.labels[:, column]
            if len(values := np.unique(labels[~np.isnan(labels)])) < 2:
                found = f"only the value {values[0]:g}" if len(values) else "no label"
                raise InputError(
                    f"outcome {name!r} has {found} among the {len(labels)} {part} beats; add "
                    "labelled patients, or change calibration_share"
                )


def fit_predictor(
    architecture: Architecture,
    splits: Splits,
    spec: BeatSpec | None,
    config: FitConfig,
    stage: Stage,
) -> FittedPredictor:
    outcomes = list(config.outcomes.values())
    labels = torch.as_tensor(splits.train.labels, dtype=torch.float32, device=stage.device)
    binary = torch.tensor([outcome.kind == "binary" for outcome in outcomes], device=stage.device)
    mean = labels.nanmean(dim=0)
    spread = (labels - mean).square().nanmean(dim=0).sqrt()
    # An outcome with many blanks still gets its full weight.
    weights = labels.new_tensor([outcome.weight for outcome in outcomes])
    weights /= (~labels.isnan()).float().mean(dim=0)

    torch.manual_seed(stage.seed)
    sample = torch.from_numpy(splits.train.sample(stage.seed))
    network = build_predictor(architecture, sample, len(outcomes), config.predictor)
    del sample
    network[-1].get_parameter("bias").data = torch.where(binary, mean.logit(1e-6), 0).cpu()

    def loss(inputs: Tensor, truth: Tensor) -> Tensor:
        known, truth = (~truth.isnan()).float(), truth.nan_to_num()
        if network.training and spec and config.predictor.augment:
            inputs, truth, known = mix(augment(inputs, spec), truth, known)
        scores = network(inputs)
        each = torch.where(
            binary,
            functional.binary_cross_entropy_with_logits(scores, truth, reduction="none"),
            functional.smooth_l1_loss(
                scores, (truth - mean) / spread, beta=_HUBER_WIDTH, reduction="none"
            ),
        )
        return (each * known).mean(dim=0) @ weights

    optimise(network, loss, splits.train, splits.validation, config.predictor, stage)
    return _calibrated(for_inference(network), splits, config, stage)


def _calibrated(
    network: nn.Sequential, splits: Splits, config: FitConfig, stage: Stage
) -> FittedPredictor:
    """Drop the auxiliary outputs, and fold each outcome's calibration into the last layer."""
    scores = apply(network, splits.calibration, stage.device)
    weight, bias = (network.cpu()[-1].get_parameter(name) for name in ("weight", "bias"))
    rows, offsets, references = [], [], []
    for column, outcome in enumerate(config.outcomes.values()):
        if not outcome.auxiliary:
            raw, labels = scores[:, column], splits.calibration.labels[:, column]
            slope, offset = calibrate(outcome.kind, raw, labels)
            rows.append(slope * weight[column])
            offsets.append(slope * bias[column] + offset)
            references.append(describe_scores(outcome.kind, slope * raw + offset, labels))
    network[-1] = linear_layer(torch.stack(rows), torch.stack(offsets))
    return FittedPredictor(network, references)
