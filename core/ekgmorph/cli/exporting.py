"""`ekgmorph export`."""

import csv
import re
import sys
from argparse import Namespace
from collections import defaultdict

import numpy as np

from ekgmorph.beats.cutting import cut_beats
from ekgmorph.cli.explaining import model_from
from ekgmorph.cli.inputs import archive_from
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.files import make_private_folder
from ekgmorph.recordings.recording import Recording
from ekgmorph.results.morphs import Morphs
from ekgmorph.results.opening import open_results
from ekgmorph.results.synthetic import SAME_BEAT_MV
from ekgmorph.results.writing import check_free
from ekgmorph.tables.writing import as_cell, as_spreadsheet_text

_SUFFIXES = {"wfdb": ".hea", "csv": ".csv"}


def export(arguments: Namespace) -> None:
    morphs, out, frame = (
        open_results(arguments.results, arguments.outcome),
        arguments.out,
        arguments.frame,
    )
    if not -(frames := morphs.scores.shape[1]) <= frame < frames:
        raise InputError(f"there is no frame {frame}; choose 0 to {frames - 1}")
    archive, matcher, written = archive_from(arguments), _Matcher(morphs), 0
    check_free(out)
    make_private_folder(out)
    (out / "index.csv").touch(0o600)
    with model_from(arguments) as model, (out / "index.csv").open("w", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(
            ["file", "id", "beat", "status", "start_score", "frame_score", "strip_score"]
        )
        for source in archive:
            try:
                found = [(own, row) for own in source.read() for row in matcher.take(own)]
                for recording, index in found:
                    made, row = (
                        model.overlay(morphs, index, recording, frame=frame),
                        morphs.rows[index],
                    )
                    stem = re.sub(r"[^A-Za-z0-9]+", "_", row.id.rpartition("/")[2])[:60]
                    name = f"synthetic-{index}-{stem}{_SUFFIXES[arguments.format]}"
                    made.save(out / name)
                    scores = (*morphs.scores[index, [0, frame]], made.scores[morphs.outcome])
                    cells = [name, as_spreadsheet_text(row.id), row.beat, morphs.status[index]]
                    table.writerow([*cells, *map(as_cell, scores)])
                    written += 1
            except RecordingError as error:
                print(f"{source.id!r} was left out: {error}", file=sys.stderr)
    if not written:
        (out / "index.csv").unlink()
        raise InputError("none of these recordings has a morph in the folder; give the run's own")
    print(f"wrote {written:,} synthetic recordings to {out}; index.csv has their own scores")
    rate_hz = morphs.spec.rate_hz
    print(f"a {rate_hz:g} Hz model changes nothing above {rate_hz / 2:g} Hz")


class _Matcher:
    """Finds a recording's morphs by its beat, since its id depends on how it was named."""

    def __init__(self, morphs: Morphs) -> None:
        self._morphs = morphs
        self._every_beat = any(row.beat is not None for row in morphs.rows)
        self._rows: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for index, row in enumerate(morphs.rows):
            if not row.reason:
                self._rows[row.input, row.id].append(index)
        self._firsts = np.array([rows[0] for rows in self._rows.values()], int)
        self._numbers = np.array([morphs.rows[index].beat or 0 for index in self._firsts], int)
        self._keys = morphs.starts[self._firsts, 0, morphs.spec.anchor]

    def take(self, recording: Recording) -> list[int]:
        """Its rows, unless a copy of the recording has already taken them."""
        morphs, spec = self._morphs, self._morphs.spec
        beats = cut_beats(recording, spec, every_beat=self._every_beat).signal
        numbers = self._numbers.clip(max=len(beats) - 1)
        near = np.abs(self._keys - beats[numbers, 0, spec.anchor]) <= SAME_BEAT_MV
        same = [
            (morphs.rows[first].input, morphs.rows[first].id)
            for first, number in zip(self._firsts[near], numbers[near], strict=True)
            if np.abs(morphs.starts[first] - beats[number]).max() <= SAME_BEAT_MV
        ]
        left = [key for key in same if key in self._rows]
        return self._rows.pop(min(left, key=lambda key: key[1] != recording.id)) if left else []
