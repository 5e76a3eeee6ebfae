"""A cohort's mean changes, with confidence intervals that respect repeated patients."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.errors import InputError
from ekgmorph.results.morphs import Morphs

if TYPE_CHECKING:
    from ekgmorph.beats.measurements import Measurements


class Quantity(NamedTuple):
    """For each morph, a change and, if it has them, the values before and after, `[n, 2]`."""

    change: Floats
    pair: Floats | None = None

    @classmethod
    def of_pair(cls, pair: Floats) -> "Quantity":
        return cls(pair[:, 1] - pair[:, 0], pair)


class Change(NamedTuple):
    """Means over the `morphs` that could be measured. `low` to `high` is the change's interval."""

    morphs: int
    patients: int
    before: float
    after: float
    change: float
    low: float
    high: float


def measured_quantities(measurements: "Measurements") -> dict[str, Quantity]:
    from ekgmorph.beats.measurements import change

    columns = measurements.columns().items()
    return {name: Quantity(change(name, *pair.T), pair) for name, pair in columns}


def summarise(
    quantities: Mapping[str, Quantity], morphs: Morphs, patients: Sequence[Any] | None
) -> dict[str, Change]:
    if patients is None:
        patients = [f"{row.input} {row.id}" for row in morphs.rows]
    if len(patients) != len(morphs):
        raise InputError(
            f"there are {len(patients)} patients for {len(morphs)} morphs; give one each"
        )
    numbers = np.unique(np.array(patients, str), return_inverse=True)[1]
    reached = morphs.status == "reached"
    return {
        name: _mean_change(
            quantity, np.flatnonzero(reached & np.isfinite(quantity.change)), numbers
        )
        for name, quantity in quantities.items()
    }


def _mean_change(quantity: Quantity, rows: Ints, patients: Ints) -> Change:
    """Student's interval, on the standard error for clustered samples."""
    from scipy.special import stdtrit

    if not len(rows):
        return Change(0, 0, *[np.nan] * 5)
    values, patient = quantity.change[rows], np.unique(patients[rows], return_inverse=True)[1]
    mean, count = float(values.mean()), int(patient.max()) + 1
    margin = np.nan
    if count > 1:
        squares = np.square(np.bincount(patient, values - mean)).sum()
        margin = float(
            stdtrit(count - 1, 0.975) * np.sqrt(squares * count / (count - 1)) / len(rows)
        )
    ends = [np.nan] * 2 if quantity.pair is None else quantity.pair[rows].mean(axis=0).tolist()
    return Change(len(rows), count, ends[0], ends[1], mean, mean - margin, mean + margin)
