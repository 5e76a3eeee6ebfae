"""Gradient-boosted trees as a teacher. They learn a rare label from few examples, and make other
mistakes than a network does, but have no gradient to morph along."""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

from ekgmorph_trainer.examples import Examples

# Neighbouring samples say nearly the same, so the trees see about this many of each lead's.
_SAMPLES_SEEN = 40


def fit_trees(train: Examples, column: int, seed: int) -> Callable[[Tensor], Tensor]:
    """A function from a batch to its logits for one binary outcome."""
    step = max(1, train.shape[-1] // _SAMPLES_SEEN)
    sample = train.sampled(seed)
    known = ~np.isnan(sample.labels[:, column])
    inputs = sample.whole()[known]
    trees = HistGradientBoostingClassifier(
        learning_rate=0.04,
        max_iter=200,
        max_depth=3,
        min_samples_leaf=40,
        l2_regularization=10,
        max_features=0.05,
        max_bins=32,
        early_stopping=False,
        random_state=seed,
    ).fit(inputs[..., ::step].reshape(len(inputs), -1), sample.labels[known, column])

    def logits(batch: Tensor) -> Tensor:
        found = trees.decision_function(batch[..., ::step].flatten(1).cpu().numpy())
        return torch.as_tensor(found, dtype=batch.dtype, device=batch.device)

    return logits
