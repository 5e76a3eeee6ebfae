"""The one optimisation loop: seeded, with progress, and resumable to the very step."""

import copy
import io
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.files import write_durably
from ekgmorph_trainer.config import PredictorConfig, VaeConfig
from ekgmorph_trainer.examples import Examples
from ekgmorph_trainer.optimisers import Optimiser

_CHECKPOINT_EVERY_S = 60
_WARM_UP_SHARE = 0.15
_LONGEST_GRADIENT = 5.0
# Small data sets get smaller batches, so that an epoch still teaches something.
_LEAST_STEPS_PER_EPOCH = 16
_EVALUATION_BATCH = 512

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Stage:
    name: str
    seed: int
    device: torch.device
    checkpoint: Path

    def numbered(self, name: str, number: int) -> "Stage":
        """A stage that leads up to this one, with a seed and a checkpoint of its own."""
        checkpoint = self.checkpoint.with_stem(f"{self.checkpoint.stem}-{name}{number}")
        return Stage(f"{name} {number}", self.seed + 1000 * number, self.device, checkpoint)


def optimise(
    module: nn.Module,
    loss: Loss,
    train: Examples,
    validation: Examples,
    settings: PredictorConfig | VaeConfig,
    stage: Stage,
    usual_epochs: int = 30,
) -> float:
    """Leave `module` with the weights of its best epoch, and return that validation loss."""
    size = max(2, min(settings.batch_size, len(train) // _LEAST_STEPS_PER_EPOCH))
    per_epoch = len(train) // size
    total = (settings.epochs or usual_epochs) * per_epoch
    parameters = list(module.to(stage.device).parameters())
    optimiser = Optimiser(module, settings.weight_decay)
    progress = _Progress(module, optimiser, stage)

    with tqdm(
        desc=stage.name, total=total, initial=progress.step, unit="step", mininterval=1
    ) as bar:
        while progress.step < total:
            epoch, done = divmod(progress.step, per_epoch)
            module.train()
            batches = train.shuffled(size, np.random.default_rng([stage.seed, epoch]), stage.device)
            for inputs, labels in islice(batches, done, None):
                module.zero_grad()
                loss(inputs, labels).backward()
                nn.utils.clip_grad_norm_(parameters, _LONGEST_GRADIENT, foreach=True)
                optimiser.step(settings.learning_rate * _pace(progress.step, total))
                progress.step += 1
                bar.update()
                if progress.step % per_epoch and progress.is_stale():
                    progress.save()
            module.eval()
            measured = _mean_loss(loss, validation, stage.device)
            if not math.isfinite(measured):
                raise InputError(
                    f"the {stage.name}'s loss became {measured} in epoch {epoch + 1}; lower its "
                    "learning_rate, and check the labels for absurd values"
                )
            progress.end_epoch(measured)
            bar.set_postfix(epoch=epoch + 1, validation=f"{measured:.4g}", refresh=False)

    module.load_state_dict(progress.best_weights)
    module.eval().requires_grad_(False)
    return progress.best_loss


@torch.no_grad()
def apply(network: nn.Module, examples: Examples, device: torch.device) -> Floats:
    """The network's output for every example, in order."""
    network.to(device)
    batches = examples.in_order(_EVALUATION_BATCH, device)
    return np.concatenate([network(inputs).cpu().numpy() for inputs, _ in batches])


def _pace(step: int, total: int) -> float:
    """A linear warm-up, then a cosine decay."""
    position = (step + 1) / (total + 1)
    if position < _WARM_UP_SHARE:
        return position / _WARM_UP_SHARE
    return (1 + math.cos(math.pi * (position - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2


@torch.no_grad()
def _mean_loss(loss: Loss, examples: Examples, device: torch.device) -> float:
    batches = examples.in_order(_EVALUATION_BATCH, device)
    return sum(float(loss(inputs, labels)) * len(inputs) for inputs, labels in batches) / len(
        examples
    )


class _Progress:
    """Everything that a run needs to continue as if it had never stopped."""

    def __init__(self, module: nn.Module, optimiser: Optimiser, stage: Stage) -> None:
        self._module, self._optimiser, self._stage = module, optimiser, stage
        self._saved_at = time.monotonic()
        self.step = 0
        self.best_loss = math.inf
        self.best_weights: dict[str, Any] = {}
        torch.manual_seed(stage.seed)
        if stage.checkpoint.exists():
            state = torch.load(stage.checkpoint, map_location="cpu", weights_only=True)
            module.load_state_dict(state["weights"])
            optimiser.load_state_dict(state["optimiser"])
            self.step, self.best_loss, self.best_weights = state["progress"]
            torch.set_rng_state(state["rng"])
            if stage.device.type == "cuda" and state["cuda_rng"] is not None:
                torch.cuda.set_rng_state(state["cuda_rng"], stage.device)

    def is_stale(self) -> bool:
        return time.monotonic() - self._saved_at > _CHECKPOINT_EVERY_S

    def end_epoch(self, validation_loss: float) -> None:
        if validation_loss < self.best_loss:
            self.best_loss = validation_loss
            self.best_weights = copy.deepcopy(self._module.state_dict())
        self.save()

    def save(self) -> None:
        device = self._stage.device
        state = {
            "weights": self._module.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "progress": (self.step, self.best_loss, self.best_weights),
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }
        buffer = io.BytesIO()
        torch.save(state, buffer)
        write_durably(self._stage.checkpoint, buffer.getvalue())
        self._saved_at = time.monotonic()
