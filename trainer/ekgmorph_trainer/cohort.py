"""The label table of a training run, and its split by patient."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ekgmorph.archives.archive import Archive
from ekgmorph.arrays import Floats, Ints
from ekgmorph.errors import InputError
from ekgmorph.tables import read_table
from ekgmorph_trainer.config import DataConfig, TrainConfig

PARTS = ("train", "validation", "calibration", "test")


@dataclass(frozen=True)
class Cohort:
    """A row per recording. `labels` is `[rows, outcomes]`, with NaN for a blank."""

    paths: list[str]
    patients: Ints
    parts: NDArray[np.str_]
    labels: Floats


def read_cohort(config: TrainConfig) -> Cohort:
    data = config.data
    if not data.labels:
        return _unlisted_cohort(data, config.seed)
    columns = {name: outcome.column or name for name, outcome in config.outcomes.items()}
    keys = [data.recording_column, data.patient_column]
    table = read_table(data.labels, [*keys, *filter(None, [data.split_column]), *columns.values()])
    recordings, patients = map(table.text, keys)
    for key, cells in zip(keys, (recordings, patients), strict=True):
        if "" in cells:
            raise InputError(
                f"data row {cells.index('') + 1} of the label table has no {key}; fill it in"
            )
    paths = [str(Path(data.recordings, name.replace("\\", "/"))) for name in recordings]
    _check_listed_once(paths, recordings)
    labels = [
        (table.booleans if config.outcomes[name].kind == "binary" else table.numbers)(column)
        for name, column in columns.items()
    ]
    stated = table.text(data.split_column) if data.split_column else [""] * len(table)
    return Cohort(
        paths,
        np.unique(patients, return_inverse=True)[1],
        split_by_patient(patients, stated, data, config.seed),
        np.array(labels, np.float32).reshape(len(columns), len(paths)).T,
    )


def _unlisted_cohort(data: DataConfig, seed: int) -> Cohort:
    """With no table, each recording counts as a patient of its own."""
    files = list(Archive(data.recordings))
    parts = split_by_patient([file.id for file in files], [""] * len(files), data, seed)
    no_labels = np.empty((len(files), 0), np.float32)
    return Cohort([file.path for file in files], np.arange(len(files)), parts, no_labels)


def split_by_patient(
    patients: list[str], stated: list[str], data: DataConfig, seed: int
) -> NDArray[np.str_]:
    """Each row's part. A part stated on any row holds for that patient; the rest are drawn."""
    part_of: dict[str, str] = {}
    for row, (patient, cell) in enumerate(zip(patients, stated, strict=True), 1):
        if not (part := cell.lower()):
            continue
        if part not in PARTS:
            raise InputError(
                f"data row {row} has the split {cell!r}; use {', '.join(PARTS)} or a blank"
            )
        if part_of.setdefault(patient, part) != part:
            raise InputError(
                f"data row {row} puts in {part} a patient whom another row puts in "
                f"{part_of[patient]}; keep each patient in one part"
            )
    # Ordered by hash, so that the split doesn't depend on the order of the rows.
    free = sorted(
        set(patients) - set(part_of), key=lambda p: hashlib.sha256(f"{seed} {p}".encode()).digest()
    )
    total, already_stated = len(free), set(part_of.values())
    for part, share in (
        ("calibration", data.calibration_share),
        ("validation", data.validation_share),
    ):
        if part not in already_stated:
            count = max(1, round(share * total))
            part_of |= dict.fromkeys(free[:count], part)
            free = free[count:]
    return np.array([part_of.get(patient, "train") for patient in patients])


def _check_listed_once(paths: list[str], names: list[str]) -> None:
    seen = set()
    for path, name in zip(paths, names, strict=True):
        if path in seen:
            raise InputError(
                f"the label table lists {name!r} twice; keep one row for each recording"
            )
        seen.add(path)
