"""Evaluating a model on the recordings that a label table lists."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ekgmorph.archives.cutting import cut_in_batches
from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import Row
from ekgmorph.beats.sources import ReadOptions, RecordingFile
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.evaluation.figures import Figure, standard_figures, take_readings
from ekgmorph.model.networks import Networks
from ekgmorph.tables import read_table


def evaluate_table(
    networks: Networks, path: Path, root: Path, options: ReadOptions, split: str | None = None
) -> tuple[list[Figure], list[Row]]:
    """The figures for every outcome that has a column, and the recordings that gave no beat."""
    table = read_table(path, ["recording", *(["split"] if split else [])])
    columns = {column.lower() for column in table.columns}
    labels = {
        name: table.booleans(name) if outcome.kind == "binary" else table.numbers(name)
        for name, outcome in networks.manifest.outcomes.items()
        if name.lower() in columns
    }
    names = table.text("recording")
    patients = table.text("patient") if "patient" in columns else names
    chosen = np.arange(len(table))
    if split:
        chosen = np.flatnonzero([part.lower() == split.lower() for part in table.text("split")])
    if not len(chosen):
        raise InputError(f"{path} has no rows{f' whose split is {split!r}' if split else ''}")

    files = (
        RecordingFile(str(root / names[i].replace("\\", "/")), names[i], options) for i in chosen
    )
    kept: list[int] = []
    failed: list[Row] = []

    def signals() -> Iterator[Floats]:
        for batch in cut_in_batches(files, networks.bundle.spec):
            failed.extend(row for row in batch.rows if row.reason)
            kept.extend(chosen[row.input] for row in batch.rows if not row.reason)
            yield batch.signal[[not row.reason for row in batch.rows]]

    readings = take_readings(networks, signals())
    if not kept:
        raise RecordingError(f"no recording gave a beat; for {failed[0].id!r}: {failed[0].reason}")
    # A row with no patient counts as a patient of its own.
    known = np.unique([patients[row] or names[row] for row in kept], return_inverse=True)[1]
    return standard_figures(
        networks, readings, {n: v[kept] for n, v in labels.items()}, known
    ), failed
