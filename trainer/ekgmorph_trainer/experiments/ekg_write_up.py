"""The tables, claims and figures of the EKG experiment."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ekgmorph.arrays import Floats
from ekgmorph.morph.summary import Summary
from ekgmorph.spec import BeatSpec
from ekgmorph_trainer.experiments.setting import Claim
from ekgmorph_trainer.training import Trained

BETAS = (0, 1, 5, 10)
TARGETS = ("high", "low")

Records = Sequence[Mapping[str, Any]]

_ERROR = "mean absolute error, uV"
_COLUMNS = {
    "reached": ("Reached", ".0f"),
    "total variance": ("Total variance, mV²", ".3f"),
    "dimensions": ("Dimensions for 99%", ".1f"),
    _ERROR: ("Reconstruction error, uV", ".1f"),
    "R2 after reconstruction": ("R2 of the score", ".3f"),
}
_LIKE_ERROR = 1.15
_SHOWN_EIGENVALUES = 30


def data_table(trained: Trained, rows: Sequence[Mapping[str, Any]]) -> list[tuple[str, ...]]:
    """The paper's figure 2."""
    table: list[tuple[str, ...]] = [
        ("Part", "EKGs", "Patients", "Age (sd)", "Female", "bbb", "st_elevation", "mi")
    ]
    for name, part in trained.parts.items():
        own = [rows[record] for record in part.records]
        ages, patients = [row["age"] for row in own], {row["patient"]: row for row in own}
        female = np.mean([row["aux_sex"] for row in patients.values()])
        positives = (sum(row[outcome] for row in own) for outcome in table[0][5:])
        sizes = f"{len(own):,}", f"{len(patients):,}", f"{np.mean(ages):.1f} ({np.std(ages):.1f})"
        table.append(
            (name, *sizes, f"{female:.0%}", *(f"{n:,} ({n / len(own):.1%})" for n in positives))
        )
    return table


def _by_seed(records: Records, beta: float, to: str, name: str) -> Floats:
    return np.array([own[name] for own in records if (own["beta"], own["to"]) == (beta, to)], float)


def variation_table(records: Records) -> list[tuple[str, ...]]:
    """Each cell is the mean over seeds, and their range."""
    table: list[tuple[str, ...]] = [("To", "Beta", *(title for title, _ in _COLUMNS.values()))]
    for to, beta in product(TARGETS, BETAS):
        seeds = ((_by_seed(records, beta, to, name), form) for name, (_, form) in _COLUMNS.items())
        cells = (f"{x.mean():{form}} ({x.min():{form}} to {x.max():{form}})" for x, form in seeds)
        table.append((to, str(beta), *cells))
    return table


def claims(records: Records) -> list[Claim]:
    """A claim holds if it does for every seed and every beta."""

    def compared(paper: str, to: str, name: str, *, at_most: float | None = None) -> Claim:
        vae, *others = (_by_seed(records, beta, to, name) for beta in BETAS)
        holds = np.array(others) <= at_most * vae if at_most else np.array(others) > vae
        found = f"VAE {vae.mean():.3g}; DR-VAE {', '.join(f'{x.mean():.3g}' for x in others)}"
        return Claim(paper, f"{found}; true in {holds.sum()} of {holds.size}", bool(holds.all()))

    return [
        *(compared(f"More total variation, to {to}", to, "total variance") for to in TARGETS),
        *(compared(f"More dimensions of variation, to {to}", to, "dimensions") for to in TARGETS),
        compared("A like reconstruction error, within 15%", "high", _ERROR, at_most=_LIKE_ERROR),
    ]


def figures(
    summaries: Mapping[tuple[float, str], list[Summary]], spec: BeatSpec
) -> dict[str, Figure]:
    labels = {beta: f"DR-VAE, beta {beta}" if beta else "VAE" for beta in BETAS}
    drawn = {}
    for to in TARGETS:
        drawn[f"figure-3-to-{to}"] = figure = Figure(figsize=(11, 5.5), layout="constrained")
        grid = figure.subplots(len(spec.leads), len(BETAS), sharex=True, sharey=True)
        for (row, lead), (column, beta) in product(enumerate(spec.leads), enumerate(BETAS)):
            first, axes = summaries[beta, to][0], grid[row, column]
            mean, std = first.mean[row], first.std[row]
            axes.fill_between(spec.times_s, mean - std, mean + std, alpha=0.25, linewidth=0)
            axes.plot(spec.times_s, mean)
            axes.set(title="" if row else labels[beta], ylabel="" if column else f"{lead}, mV")
        figure.supxlabel(f"seconds from the QRS: mean change to {to}, and one standard deviation")

    drawn["figure-4"] = figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, to in zip(figure.subplots(1, 2, sharey=True), TARGETS, strict=True):
        for number, beta in enumerate(BETAS):
            for summary in summaries[beta, to]:
                values = summary.eigenvalues[:_SHOWN_EIGENVALUES].clip(min=1e-9)
                (line,) = axes.semilogy(1 + np.arange(len(values)), values, f"C{number}", alpha=0.7)
            line.set_label(labels[beta])
        axes.set(title=f"to {to}; a line for each seed", xlabel="component", ylabel="variance, mV²")
        axes.legend(frameon=False)
    return drawn
