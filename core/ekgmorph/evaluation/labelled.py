"""The recordings that a label table lists, cut for a model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ekgmorph.archives.cutting import cut_in_batches
from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.rows import BeatRows, Cutting, Row
from ekgmorph.beats.sources import ReadOptions, RecordingFile
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.model.bundle import Bundle
from ekgmorph.tables import read_table

# More would barely narrow the intervals, and all of them are held in memory.
MOST_RECORDINGS = 20_000


@dataclass(frozen=True, eq=False)
class Labelled:
    """`labels` has each outcome that has a column. `listed` counts the rows chosen from."""

    beats: BeatRows
    labels: dict[str, Floats]
    patients: Ints
    failed: list[Row]
    listed: int


def read_labelled(
    bundle: Bundle,
    path: Path,
    root: Path,
    options: ReadOptions,
    split: str | None = None,
    processes: int | None = None,
    most: int = MOST_RECORDINGS,
) -> Labelled:
    table = read_table(path, ["recording", *(["split"] if split else [])])
    columns = {column.lower() for column in table.columns}
    labels = {
        name: table.booleans(name) if outcome.kind == "binary" else table.numbers(name)
        for name, outcome in bundle.manifest.outcomes.items()
        if name.lower() in columns
    }
    names = table.text("recording")
    patients = table.text("patient") if "patient" in columns else names
    listed = np.arange(len(table))
    if split:
        listed = np.flatnonzero([part.lower() == split.lower() for part in table.text("split")])
    if not len(listed):
        raise InputError(f"{path} has no rows{f' whose split is {split!r}' if split else ''}")
    chosen = np.sort(np.random.default_rng(0).permutation(listed)[:most])

    files = (
        RecordingFile(str(root / names[i].replace("\\", "/")), names[i], options) for i in chosen
    )
    cutting = Cutting(bundle.spec, strips=bundle.manifest.strips)
    cut = BeatRows.join(list(cut_in_batches(files, cutting, processes=processes)), cutting)
    failed = [row for row in cut.rows if row.reason]
    beats = cut[np.flatnonzero([not row.reason for row in cut.rows])]
    if not len(beats):
        raise RecordingError(f"no recording gave a beat; for {failed[0].id!r}: {failed[0].reason}")
    kept = chosen[[row.input for row in beats.rows]]
    # A row with no patient counts as a patient of its own.
    known = np.unique([patients[row] or names[row] for row in kept], return_inverse=True)[1]
    return Labelled(beats, {n: v[kept] for n, v in labels.items()}, known, failed, len(listed))
