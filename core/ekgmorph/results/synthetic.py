"""A morph laid onto the patient's own recording, and the files that it is exported to."""

import csv
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.cutting import Cut, cut_beats
from ekgmorph.errors import ConflictError, InputError
from ekgmorph.files import make_private_folder, write_durably
from ekgmorph.leads import derivable_leads, is_ekg_lead, select_leads
from ekgmorph.morph.overlay import Overlay
from ekgmorph.recordings.recording import Recording
from ekgmorph.results.morphs import Morphs
from ekgmorph.spec import FASTEST_HZ, BeatSpec

# A recording is the morph's own if it gives the morph's first frame within this.
SAME_BEAT_MV = 0.002

_WARNING = "SYNTHETIC: altered by ekgmorph to explain a model. This is not a patient's record."
_LARGEST_COUNT = 32_000
_INVALID_COUNT = -32_768


@dataclass(frozen=True, eq=False)
class SyntheticRecording:
    """In all the patient's leads, at the recording's own rate.

    `scores` are the model's own for `strip`, read and cut afresh, so they can differ a little
    from the frame's. `note` says what was done.
    """

    strip: Recording
    beat: Recording
    original_beat: Recording
    scores: dict[str, float]
    note: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the strip to `NAME.hea` or `NAME.csv`, and the beat to `NAME-beat` beside it."""
        path = Path(path)
        write = {".hea": _wfdb_files, ".csv": _csv_files}.get(path.suffix.lower())
        if not write:
            raise InputError(f"cannot write {path.name}; end its name with .hea or .csv")
        files = write(path.stem, self.strip, self.note) | write(
            f"{path.stem}-beat", self.beat, self.note
        )
        if taken := [name for name in files if (path.parent / name).exists()]:
            raise ConflictError(f"{path.parent / taken[0]} already exists; choose another name")
        make_private_folder(path.parent)
        for name, content in files.items():
            write_durably(path.parent / name, content)


def overlay_morph(
    morphs: Morphs,
    index: int,
    recording: Recording,
    frame: int,
    predict: Callable[[Recording], dict[str, Floats]],
) -> SyntheticRecording:
    row, spec = morphs.rows[index], morphs.spec
    if row.reason:
        raise InputError(
            f"the morph of {row.id!r} failed, so there is nothing to lay on: {row.reason}"
        )
    cut, number = cut_beats(recording, spec, every_beat=row.beat is not None), row.beat or 0
    start, end = morphs.frames[index, [0, frame]]
    if number >= len(cut.signal) or not np.abs(cut.signal[number] - start).max() <= SAME_BEAT_MV:
        raise InputError(f"this is not the recording that {row.id!r} was cut from; give that one")

    leads = tuple(filter(is_ekg_lead, derivable_leads(list(dict.fromkeys(recording.leads)))))
    own = Recording(
        select_leads(recording.signal, recording.leads, leads), leads, recording.rate_hz
    )
    change = end - start
    strip = _changed(own, spec, change, cut.complexes_s, cut.stands_for(number))
    before, anchor_s = _beat_in_every_lead(own, spec, cut, number)
    beat = _changed(before, spec, change, np.array([anchor_s]), np.array([True]))

    scores = {name: float(values[0]) for name, values in predict(strip).items()}
    first, last = morphs.scores[index, [0, frame]]
    note = (
        f"Model {morphs.origin.model_name} ({morphs.origin.model_digest[:12]}) moved "
        f"{morphs.outcome} from {first:.4g} to {last:.4g}; this strip itself scores "
        f"{scores[morphs.outcome]:.4g}. A {spec.rate_hz:g} Hz model changes nothing above "
        f"{spec.rate_hz / 2:g} Hz."
    )
    return SyntheticRecording(strip, beat, before, scores, note)


def _changed(
    own: Recording, spec: BeatSpec, change: Floats, complexes_s: Floats, changed: np.ndarray
) -> Recording:
    layout = own.leads, own.rate_hz, own.signal.shape[1]
    overlay = Overlay(spec, *layout, complexes_s[None], changed[None])
    return Recording(own.signal + overlay(change[None])[0], own.leads, own.rate_hz, "synthetic")


def _beat_in_every_lead(
    own: Recording, spec: BeatSpec, cut: Cut, number: int
) -> tuple[Recording, float]:
    """From the same complexes as the model's beat, and the time of its QRS."""
    rate_hz = min(own.rate_hz, FASTEST_HZ)
    anchor, samples = (round(n * rate_hz / spec.rate_hz) for n in (spec.anchor, spec.samples))
    beat = cut.again(own, BeatSpec(own.leads, rate_hz, samples, min(anchor, samples - 1)), number)
    return Recording(beat, own.leads, rate_hz), anchor / rate_hz


def _wfdb_files(name: str, recording: Recording, note: str) -> dict[str, bytes]:
    if not re.fullmatch(r"[-\w]+", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a WFDB record; use letters, digits, - and _")
    tallest_mv = max(np.abs(np.nan_to_num(recording.signal)).max(), 1)
    gain = 1000 * 2 ** np.floor(np.log2(_LARGEST_COUNT / 1000 / tallest_mv))
    counts = np.nan_to_num(np.rint(gain * recording.signal), nan=_INVALID_COUNT).astype("<i2")
    lines = [f"{name} {len(counts)} {recording.rate_hz:.10g} {counts.shape[1]}"]
    lines += [
        f"{name}.dat 16 {gain:g}(0)/mV 16 0 {lead[0]} {lead.sum(dtype=np.int16)} 0 {label}"
        for label, lead in zip(recording.leads, counts, strict=True)
    ]
    lines += [f"# {_WARNING}", f"# {note}", ""]
    return {f"{name}.dat": counts.T.tobytes(), f"{name}.hea": "\n".join(lines).encode()}


def _csv_files(name: str, recording: Recording, _note: str) -> dict[str, bytes]:
    """The mark is a column, which survives any tool that a title line would confuse."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["time (s)", *(f"{lead} (mV)" for lead in recording.leads), "origin"])
    for number, values in enumerate(recording.signal.T.tolist()):
        table.writerow(
            [f"{number / recording.rate_hz:.7f}", *(f"{x:.5f}" for x in values), "synthetic"]
        )
    return {f"{name}.csv": text.getvalue().encode()}
