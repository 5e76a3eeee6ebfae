"""Fitting one calibrated predictor network to every outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ekgmorph.errors import InputError
from ekgmorph.model.manifest import Reference
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.augmentation import augment, blend, mix, mixing_shares
from ekgmorph_trainer.calibration import calibrate, describe_scores
from ekgmorph_trainer.config import Architecture, FitConfig
from ekgmorph_trainer.examples import Splits
from ekgmorph_trainer.loop import Stage, apply, optimise
from ekgmorph_trainer.predictors import build_predictor, for_inference, linear_layer
from ekgmorph_trainer.trees import fit_trees

# In standard deviations. Beyond this a numeric error counts linearly, so a typo can't dominate.
_HUBER_WIDTH = 0.3
# When imitating teachers: a logit's typical spread, the share of its weight that an auxiliary
# outcome keeps, and heavier mixing, since teachers can label any blend.
_LOGIT_SCALE = 2.0
_AUXILIARY_IMITATION = 0.2
_IMITATION_MIXING = 0.7
# From labels. A convolutional network learns sooner, and then overfits a rare outcome.
_USUAL_EPOCHS = {"conv": 12, "mlp": 30}
_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@dataclass(frozen=True)
class FittedPredictor:
    """`network` is frozen, and gives a calibrated score for each exported outcome."""

    network: nn.Sequential
    references: list[Reference]
    is_smooth: bool = False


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
    teachers: Sequence[Architecture] = (),
) -> FittedPredictor:
    """With `teachers`, those learn from the labels, and the predictor from their average.

    That gives much of an ensemble's accuracy at the cost of one network in every morph step.
    """
    taught = [
        fit_to_labels(kind, splits, spec, config, stage.numbered("teacher", number))
        for number, kind in enumerate(teachers, 1)
    ]
    if taught:
        network = _fit_to_teachers(architecture, taught, splits, spec, config, stage)
    else:
        network = fit_to_labels(architecture, splits, spec, config, stage)
    return _calibrated(network, splits, config, stage)


def fit_to_labels(
    architecture: Architecture,
    splits: Splits,
    spec: BeatSpec | None,
    config: FitConfig,
    stage: Stage,
) -> nn.Sequential:
    network = _untrained(architecture, splits, config, stage)
    outcomes = list(config.outcomes.values())
    labels = torch.as_tensor(splits.train.labels, dtype=torch.float32, device=stage.device)
    binary = torch.tensor([outcome.kind == "binary" for outcome in outcomes], device=stage.device)
    mean = labels.nanmean(dim=0)
    spread = (labels - mean).square().nanmean(dim=0).sqrt()
    # An outcome with many blanks still gets its full weight.
    weights = labels.new_tensor([outcome.weight for outcome in outcomes])
    weights /= (~labels.isnan()).float().mean(dim=0)

    def loss(inputs: Tensor, truth: Tensor) -> Tensor:
        known, truth = (~truth.isnan()).float(), truth.nan_to_num()
        if network.training and spec and config.predictor.augment:
            inputs, truth, known = mix(augment(inputs, spec), truth, known)
        scores = _quick_scores(network, inputs, network.training)
        each = torch.where(
            binary,
            functional.binary_cross_entropy_with_logits(scores, truth, reduction="none"),
            _huber(scores - (truth - mean) / spread),
        )
        return (each * known).mean(dim=0) @ weights

    epochs = _USUAL_EPOCHS[architecture]
    optimise(network, loss, splits.train, splits.validation, config.predictor, stage, epochs)
    return for_inference(network)


def _fit_to_teachers(
    architecture: Architecture,
    teachers: Sequence[nn.Sequential],
    splits: Splits,
    spec: BeatSpec | None,
    config: FitConfig,
    stage: Stage,
) -> nn.Sequential:
    network = _untrained(architecture, splits, config, stage)
    outcomes = config.outcomes.values()
    scale = torch.tensor(
        [_LOGIT_SCALE if o.kind == "binary" else 1 for o in outcomes], device=stage.device
    )
    weights = scale.new_tensor(
        [o.weight * (_AUXILIARY_IMITATION if o.auxiliary else 1) for o in outcomes]
    )

    trees = [
        (column, outcome.trees_share, fit_trees(splits.train, column, stage.seed))
        for column, outcome in enumerate(outcomes)
        if outcome.trees_share
    ]

    def loss(inputs: Tensor, _labels: Tensor) -> Tensor:
        if network.training and spec and config.predictor.augment:
            inputs = blend(augment(inputs, spec), mixing_shares(inputs, _IMITATION_MIXING))
        taught = torch.stack(
            [_quick_scores(own, inputs, network.training) for own in teachers]
        ).mean(dim=0)
        for column, share, logits in trees:
            taught[:, column].lerp_(logits(inputs), share)
        missed = _quick_scores(network, inputs, network.training) - taught
        return _huber(missed / scale).mean(dim=0) @ weights

    # Its targets hold no noise to overfit, so it needs less holding back.
    settings = msgspec.structs.replace(
        config.predictor, weight_decay=config.predictor.weight_decay / 5
    )
    for layer in network.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    optimise(network, loss, splits.train, splits.validation, settings, stage)
    return for_inference(network)


def _untrained(
    architecture: Architecture, splits: Splits, config: FitConfig, stage: Stage
) -> nn.Sequential:
    """It starts out predicting each outcome's base rate, or its standardised mean."""
    torch.manual_seed(stage.seed)
    sample = torch.from_numpy(splits.train.sampled(stage.seed).whole())
    network = build_predictor(architecture, sample, len(config.outcomes), config.predictor)
    binary = torch.tensor([outcome.kind == "binary" for outcome in config.outcomes.values()])
    rates = torch.as_tensor(splits.train.labels, dtype=torch.float32).nanmean(dim=0)
    network[-1].get_parameter("bias").data = torch.where(binary, rates.logit(1e-6), 0)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def _quick_scores(network: nn.Sequential, inputs: Tensor, is_training: bool) -> Tensor:
    """In training, all but the last layer run in bfloat16 on a CPU that has it."""
    *layers, last = network
    with torch.autocast("cpu", enabled=is_training and _HAS_BFLOAT16):
        for layer in layers:
            inputs = layer(inputs)
    scores: Tensor = last(inputs.float())
    return scores


def _huber(errors: Tensor) -> Tensor:
    return functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), beta=_HUBER_WIDTH, reduction="none"
    )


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
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return FittedPredictor(network, references, is_smooth=True)
