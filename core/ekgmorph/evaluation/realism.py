"""Whether gradient-boosted trees can tell morphs from real beats of the same score."""

import numpy as np

from ekgmorph.arrays import Floats, Ints

_COMPONENTS = 48
_SAME_SCORE_SD = 0.5
_FOLDS = 5
_LEAST_PAIRS = 15


def principal_axes(beats: Floats) -> Floats:
    """`[values, components]`."""
    covariance = np.cov(beats.reshape(len(beats), -1), rowvar=False)
    return np.linalg.eigh(np.nan_to_num(covariance))[1][:, ::-1][:, :_COMPONENTS]


def same_score(scores: Floats, target: float, std: float, sources: Ints) -> Ints:
    """The beats that score about `target`, nearest first, without the morphs' own sources."""
    distances = np.abs(scores - target)
    distances[sources] = np.inf
    return np.argsort(distances)[: np.count_nonzero(distances <= _SAME_SCORE_SD * std)]


def told_apart(
    morphs: tuple[Floats, Ints], real: tuple[Floats, Ints], axes: Floats
) -> tuple[float, int]:
    """The accuracy, cross-validated by patient, and the count of each kind that it is from.

    Each kind is its beats and their patients. 0.5 is chance.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    count = min(len(morphs[0]), len(real[0]))
    beats, patients = (
        np.concatenate([a[:count], b[:count]]) for a, b in zip(morphs, real, strict=True)
    )
    if min(len(set(own[1][:count])) for own in (morphs, real)) < _LEAST_PAIRS:
        return np.nan, count
    is_real = np.repeat([False, True], count)
    guesses = cross_val_predict(
        HistGradientBoostingClassifier(min_samples_leaf=10, max_bins=64, random_state=0),
        beats.reshape(2 * count, -1) @ axes,
        is_real,
        groups=patients,
        cv=StratifiedGroupKFold(_FOLDS),
    )
    return float(np.mean(guesses == is_real)), count
