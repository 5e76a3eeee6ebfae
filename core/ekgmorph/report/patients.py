"""What the report's player needs for each morph that it shows."""

from typing import Any

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.measurements import GLOBAL_MEASURES, LEAD_MEASURES, measure
from ekgmorph.evidence.attribution import PARTS
from ekgmorph.evidence.evidence import Evidence
from ekgmorph.evidence.sentences import describe
from ekgmorph.report.paper import MM_PER_MV, MM_PER_S, PULSE_MM, lay_out, smooth_leads
from ekgmorph.results.morphs import Morphs
from ekgmorph.spec import BeatSpec


def paper_data(times_s: Floats) -> dict[str, Any]:
    """For `assets/paper.js`, whose signals are whole microvolts."""
    scales = {"mmPerPoint": MM_PER_S * float(times_s[1]), "mmPerMicrovolt": MM_PER_MV / 1000}
    return scales | {"pulse": PULSE_MM.T.tolist()}


def sheet_data(signal: Floats, spec: BeatSpec, *, cabrera: bool = False) -> dict[str, Any]:
    sheet = lay_out(signal, spec, cabrera=cabrera)
    return sheet._asdict() | {"places": [place._asdict() for place in sheet.places]}


def microvolts(signal: Floats) -> Any:
    return np.rint(1000 * signal).astype(int).tolist()


def player_data(morphs: Morphs, evidence: Evidence | None) -> dict[str, Any]:
    """For morphs of which none failed."""
    spec, frames = morphs.spec, morphs.frames[:]
    signals, times_s = smooth_leads(frames, spec)
    measured = measure(frames, spec)
    shown = [
        {
            "id": row.id + ("" if row.beat is None else f", beat {row.beat}"),
            "status": str(morphs.status[index]),
            "flags": row.flags,
            "frames": microvolts(signals[index]),
            "standard": sheet_data(signals[index], spec),
            "cabrera": sheet_data(signals[index], spec, cabrera=True),
            "scores": morphs.scores[index].tolist(),
            "sentences": [describe(measured, index, frame) for frame in range(frames.shape[1])],
            "measured": {
                name: getattr(measured, name)[index].astype(float).round(3).tolist()
                for name in (*GLOBAL_MEASURES, *LEAD_MEASURES)
            },
            "evidence": _evidence_data(evidence, index) if evidence else None,
        }
        for index, row in enumerate(morphs.rows)
    ]
    return {
        "outcome": morphs.outcome,
        "unit": morphs.origin.unit,
        "leads": spec.all_leads,
        "modelLeads": spec.leads,
        "parts": PARTS,
        "paper": paper_data(times_s),
        "morphs": shown,
    }


def _evidence_data(evidence: Evidence, index: int) -> dict[str, Any]:
    parts = evidence.by_part[index]
    return {
        "scores": [[name, *pair[index].tolist()] for name, pair in evidence.scores.items()],
        "judged": evidence.judged[index].tolist(),
        "transfer": float(evidence.transfer[index]),
        "shares": (parts / parts.sum()).round(4).tolist() if parts.sum() else None,
    }
