"""How well a model predicts, reconstructs, and keeps its scores through reconstruction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.evaluation import metrics
from ekgmorph.model.manifest import Kind
from ekgmorph.model.networks import Networks
from ekgmorph.morph.probes import scores_after
from ekgmorph.tables.writing import markdown_table


class Figure(NamedTuple):
    subject: str
    measure: str
    beats: int
    positives: int | None
    estimate: metrics.Estimate


@dataclass(frozen=True)
class Readings:
    """Per beat: raw scores by outcome, and the mean absolute reconstruction error in microvolts."""

    scores: dict[str, Floats]
    judged: dict[str, Floats]
    reconstructed: dict[str, Floats]
    error_uv: Floats


def take_readings(networks: Networks, batches: Iterable[tuple[Floats, Floats]]) -> Readings:
    """Each batch is beats and their strips."""
    outcomes = networks.manifest.outcomes
    heads = [outcome.predictor.head for outcome in outcomes.values()]
    judges = {name: outcome.judge.head for name, outcome in outcomes.items() if outcome.judge}
    scores, rescored, errors = [], [], []
    for beats, strips in batches:
        rebuilt = networks.decode(networks.encode(beats))
        scores.append(networks.score(beats, [*heads, *judges.values()], strips))
        rescored.append(scores_after(networks, heads, beats, strips, rebuilt - beats))
        errors.append(1000 * np.abs(rebuilt - beats).mean(axis=(1, 2)))
    columns = np.concatenate(scores).T
    return Readings(
        dict(zip(outcomes, columns[: len(heads)], strict=True)),
        dict(zip(judges, columns[len(heads) :], strict=True)),
        dict(zip(outcomes, np.concatenate(rescored).T, strict=True)),
        np.concatenate(errors),
    )


def accuracy(subject: str, kind: Kind, scores: Floats, labels: Floats, patients: Ints) -> Figure:
    """AUC or mean absolute error, over the beats whose label is not blank."""
    known = ~np.isnan(labels)
    scores, labels, patients = scores[known], labels[known], patients[known]
    if kind == "binary":
        found = metrics.estimate(metrics.auc(scores, labels), patients)
        return Figure(subject, "AUC", len(labels), int(labels.sum()), found)
    found = metrics.estimate(metrics.mean(np.abs(scores - labels)), patients)
    return Figure(subject, "mean absolute error", len(labels), None, found)


def standard_figures(
    networks: Networks, readings: Readings, labels: Mapping[str, Floats], patients: Ints
) -> list[Figure]:
    outcomes = networks.manifest.outcomes
    figures = [
        accuracy(name + suffix, outcomes[name].kind, scores[name], labels[name], patients)
        for suffix, scores in (("", readings.scores), (", judge", readings.judged))
        for name in scores
        if name in labels
    ]
    error = metrics.estimate(metrics.mean(readings.error_uv), patients)
    figures.append(Figure("reconstruction", "mean absolute error, uV", len(patients), None, error))
    for name in outcomes:
        kept = metrics.r_squared(readings.scores[name], readings.reconstructed[name])
        found = metrics.estimate(kept, patients)
        figures.append(Figure(name, "R2 after reconstruction", len(patients), None, found))
    return figures


def figures_table(figures: Iterable[Figure]) -> str:
    rows = [("Of", "Measure", "Value", "95% interval", "Beats", "Positives")]
    for subject, measure, beats, positives, (value, low, high) in figures:
        digits = 2 if "error" in measure else 3
        shown = (
            ("n/a", "")
            if value is None
            else (f"{value:.{digits}f}", f"{low:.{digits}f} to {high:.{digits}f}")
        )
        rows.append(
            (subject, measure, *shown, f"{beats:,}", "" if positives is None else f"{positives:,}")
        )
    return markdown_table(rows)
