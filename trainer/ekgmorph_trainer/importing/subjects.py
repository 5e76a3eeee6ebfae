"""The beats that an imported predictor is tried on."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import as_rows, rows_of_sources, sort_input
from ekgmorph.beats.rows import BeatRows, Cutting, Row
from ekgmorph.beats.sources import ReadOptions
from ekgmorph.errors import InputError
from ekgmorph.evaluation.labelled import read_labelled
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.networks import Networks
from ekgmorph.model.strips import pack_strip, strip_width
from ekgmorph.morph.overlay import Overlay

_LEAST_RECORDINGS = 10
_MOST_RECORDINGS = 5000
_MOST_BYTES = 2**29
_SYNTHETIC_BEATS = 128
_SYNTHETIC_RR_S = 0.9


def real_subjects(bundle: Bundle, name: str, data: Any) -> tuple[BeatRows, Floats | None, int]:
    """A seeded sample of `data`, its labels if it has any, and how many gave no beat."""
    cutting = Cutting(bundle.spec, strips=bundle.manifest.strips)
    most = min(_MOST_RECORDINGS, _MOST_BYTES // (4 * strip_width(cutting.strips) + 1))
    labels = None
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in (".csv", ".tsv"):
        # In this process: new ones would run the caller's script again.
        table = Path(data)
        listed = read_labelled(bundle, table, table.parent, ReadOptions(), most=most, processes=1)
        beats, labels, failed = listed.beats, listed.labels.get(name), listed.failed
    else:
        given = sort_input(data)
        if hasattr(given, "__array__"):
            cut = as_rows(given, cutting)
        else:
            sources = list(given)
            chosen = np.sort(np.random.default_rng(0).permutation(len(sources))[:most])
            cut = rows_of_sources((sources[i] for i in chosen), cutting)
        failed = [row for row in cut.rows if row.reason]
        beats = cut[np.flatnonzero([not row.reason for row in cut.rows])]
    if len(beats) < _LEAST_RECORDINGS or beats.strips.shape[1] != strip_width(cutting.strips):
        why = f"; {failed[0].id!r} gave none: {failed[0].reason}" if failed else ""
        raise InputError(f"the data need at least {_LEAST_RECORDINGS} usable recordings{why}")
    return beats, labels, len(failed)


def synthetic_subjects(networks: Networks) -> BeatRows:
    """Beats sampled from the model, and strips that repeat each at a steady rate."""
    beats = networks.decode(networks.sample_latents(_SYNTHETIC_BEATS, seed=0))
    columns = [np.empty((len(beats), 0), np.float32)]
    for _, spec in sorted(networks.manifest.strips.items()):
        times = np.arange(_SYNTHETIC_RR_S / 2, spec.samples / spec.rate_hz, _SYNTHETIC_RR_S)
        every = np.ones(len(times), bool)
        layout = (spec.leads, spec.rate_hz, spec.samples, times[None], every[None])
        lay = Overlay(networks.bundle.spec, *layout)
        columns.append(np.array([pack_strip(spec, lay(b[None]), times, every) for b in beats]))
    return BeatRows([Row("", 0)] * len(beats), beats, np.concatenate(columns, axis=1))
