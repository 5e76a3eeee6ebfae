"""The HTML report of a result folder: a few morphs to play, and the cohort's summary."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from matplotlib.figure import Figure

from ekgmorph.archives.groups import GroupOf, no_groups
from ekgmorph.arrays import Ints
from ekgmorph.beats.measurements import GLOBAL_MEASURES, LEAD_MEASURES
from ekgmorph.errors import InputError
from ekgmorph.evidence.attribution import PARTS
from ekgmorph.evidence.changes import Change, measured_quantities, summarise
from ekgmorph.evidence.evidence import Evidence
from ekgmorph.evidence.explainers import Explainer, shipped_explainer
from ekgmorph.morph.request import MorphRequest
from ekgmorph.report import plots
from ekgmorph.report.html import write_page
from ekgmorph.report.patients import player_data
from ekgmorph.results import opening
from ekgmorph.results.morphs import Morphs

_SHOWN_MORPHS = 8
_MOST_CHOSEN = 50
_SAMPLED_MORPHS = 400
_SHOWN_FAILURES = 200
_PLOTTED_GROUPS = 6


def write_report(
    results: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    outcome: str | None = None,
    ids: Sequence[str] = (),
    model: Explainer | None = None,
    patient_of: GroupOf = no_groups,
) -> Path:
    """Write one page that works offline, by default `report.html` in the result folder.

    `model`, a `Model` or a `Client`, adds what the predictor used and what the judge thinks. The
    shipped model is found by itself. `patient_of` maps an id to its patient, for the intervals.
    """
    folder = Path(results)
    out = Path(out or folder / "report.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report would be written to {out.name}; end its name with .html")
    names = [outcome] if outcome else list(opening.read_manifest(folder).outcomes)
    sections, players = [], []
    for name in names:
        morphs = opening.open_results(folder, name)
        table = opening.read_columns(folder, name, ["id", "reason"])
        explainer = model or shipped_explainer(morphs.origin.model_digest)
        shown = morphs[_chosen(morphs, table["id"], ids, strict=len(names) == 1)]
        players.append(player_data(shown, explainer.explain(shown) if explainer else None))
        sections.append(
            _cohort(folder, morphs)
            | _changes(morphs, explainer.explain if explainer else None, patient_of)
            | _failures(table)
            | {"shown": len(shown), "explained": bool(explainer)}
        )
    write_page(out, "report", players, sections=sections)
    return out


def _chosen(morphs: Morphs, all_ids: Any, ids: Sequence[str], *, strict: bool) -> Ints:
    if not ids:
        moved = np.isin(morphs.status, ("failed", "already_there"), invert=True)
        return np.flatnonzero(moved if moved.any() else morphs.status != "failed")[:_SHOWN_MORPHS]
    rows = []
    for id_ in ids:
        own = np.flatnonzero(pc.equal(all_ids, id_).to_numpy() & (morphs.status != "failed"))
        if strict and not len(own):
            raise InputError(
                f"there is no morph of {id_!r}; table.parquet has the ids and failures"
            )
        rows += own.tolist()
    if len(rows) > _MOST_CHOSEN:
        raise InputError(f"these ids have {len(rows)} morphs; a page shows up to {_MOST_CHOSEN}")
    return np.array(rows, int)


def _cohort(folder: Path, morphs: Morphs) -> dict[str, Any]:
    name, spec = morphs.outcome, morphs.spec
    stored = opening.read_manifest(folder).outcomes[name]
    summary = opening.open_summary(folder, name)
    figures = {}
    if summary.count > 1:
        figures = {
            "Mean change, and one standard deviation": plots.plot_mean_change(summary, spec),
            "Eigenvalues of the morph covariance": plots.plot_spectrum(summary),
            "Leading components": plots.plot_components(summary, spec),
        }
    sizes = {group: own.statuses["reached"] for group, own in stored.groups.items()}
    for group in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_PLOTTED_GROUPS]:
        if 1 < sizes[group] < summary.count:
            own = opening.open_summary(folder, name, group=group)
            figures[f"Mean change in the group {group}"] = plots.plot_mean_change(own, spec)
    return {
        "origin": morphs.origin,
        "aim": _in_words(morphs.origin.request),
        "devices": morphs.devices,
        "counts": [("All", summary.statuses), *((g, s.statuses) for g, s in stored.groups.items())],
        "reached": summary.count,
        "figures": {title: _as_image(figure) for title, figure in figures.items()},
    }


def _changes(
    morphs: Morphs, explain: Callable[[Morphs], Evidence] | None, patient_of: GroupOf
) -> dict[str, Any]:
    """From a seeded sample, so that the time doesn't grow with the cohort."""
    reached = np.random.default_rng(0).permutation(np.flatnonzero(morphs.status == "reached"))
    sample = morphs[np.sort(reached[:_SAMPLED_MORPHS])]
    patients = [patient_of(row.id) or f"{row.input} {row.id}" for row in sample.rows]
    quantities = (
        explain(sample).quantities() if explain else measured_quantities(sample.measurements)
    )
    changes: dict[str, Change] = summarise(quantities, sample, patients)
    return {
        "sampled": len(sample),
        "patients": len(set(patients)),
        "changes": changes,
        "intervals": dict(
            zip(GLOBAL_MEASURES, ("PR, ms", "QRS, ms", "QT, ms", "Axis, °"), strict=True)
        ),
        "amplitudes": dict(zip(LEAD_MEASURES, ("ST", "R", "T"), strict=True)),
        "parts": PARTS,
    }


def _failures(table: Any) -> dict[str, Any]:
    failed = table.filter(pc.is_valid(table["reason"]))
    return {"failed": len(failed), "failures": failed.slice(0, _SHOWN_FAILURES).to_pylist()}


def _in_words(request: MorphRequest) -> str:
    words = [f"to {request.to}" if request.by is None else f"by {request.by:+g}"]
    words.append(f"in the {request.direction} direction")
    words += [f"holding {', '.join(request.held)}"] * bool(request.held)
    words += [f"keeping {', '.join(request.keep_leads)}"] * bool(request.keep_leads)
    words += ["keeping {:g} to {:g} ms".format(*request.keep_ms)] if request.keep_ms else []
    return ", ".join(words)


def _as_image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
