"""Matplotlib figures of one morph and of a cohort's."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MultipleLocator

from ekgmorph.arrays import Floats
from ekgmorph.morph.summary import Summary
from ekgmorph.results.morphs import Morphs
from ekgmorph.spec import BeatSpec

_BEFORE, _AFTER, _PAPER = "#1a1a1a", "#0b62d6", "#f0b9b9"
# Standard paper: a large square is 0.2 s by 0.5 mV.
_SQUARE_S, _SQUARE_MV = 0.2, 0.5
_COLUMNS = 6


def plot_overview(morphs: Morphs, index: int, summary: Summary, titles: tuple[str, str]) -> Figure:
    """One morph on EKG paper, above a cohort's mean change."""
    figure = Figure(figsize=(12, 10), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(2, 1))[:, 0]
    _draw_morph(top, morphs, index, titles[0])
    _draw_summary(bottom, summary, morphs.spec, titles[1])
    return figure


def _draw_morph(figure: SubFigure, morphs: Morphs, index: int, title: str) -> None:
    spec = morphs.spec
    frames = spec.with_all_leads(morphs.frames[index])
    limits = (
        _SQUARE_MV * np.floor(frames.min() / _SQUARE_MV),
        _SQUARE_MV * np.ceil(frames.max() / _SQUARE_MV),
    )
    first, last = (f"{score:.3g}" for score in morphs.scores[index, [0, -1]])
    panels = _panels(figure, spec.all_leads)
    for axes, lead in zip(panels, frames.swapaxes(0, 1), strict=True):
        _paper(axes, spec.times_s, limits)
        axes.plot(spec.times_s, lead[1:-1].T, color=_AFTER, alpha=0.12, linewidth=0.6)
        before = axes.plot(spec.times_s, lead[0], color=_BEFORE, linewidth=1.1)
        after = axes.plot(spec.times_s, lead[-1], color=_AFTER, linewidth=1.1)
    labels = [f"as recorded: {first}", f"morphed (synthetic): {last}"]
    figure.legend([*before, *after], labels, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"{title} (large squares are 0.2 s by 0.5 mV)", parse_math=False)


def _draw_summary(figure: SubFigure, summary: Summary, spec: BeatSpec, title: str) -> None:
    panels = _panels(figure, spec.leads, columns=8)
    for axes, mean, std in zip(panels, summary.mean, summary.std, strict=True):
        axes.axhline(0, color="#999999", linewidth=0.5)
        axes.fill_between(
            spec.times_s, mean - std, mean + std, color=_AFTER, alpha=0.2, linewidth=0
        )
        axes.plot(spec.times_s, mean, color=_AFTER)
    panels[0].set_ylabel("change, mV")
    figure.supxlabel("seconds from the QRS", fontsize="medium")
    figure.suptitle(f"{title}: mean change and one standard deviation", parse_math=False)


def _panels(figure: SubFigure, leads: tuple[str, ...], columns: int = _COLUMNS) -> list[Axes]:
    columns = min(columns, len(leads))
    grid = figure.subplots(
        -(-len(leads) // columns), columns, sharex=True, sharey=True, squeeze=False
    )
    for unused in grid.flat[len(leads) :]:
        unused.remove()
    for axes, lead in zip(grid.flat, leads, strict=False):
        axes.set_title(lead, fontsize="medium", parse_math=False)
    return list(grid.flat[: len(leads)])


def _paper(axes: Axes, times_s: Floats, limits_mv: tuple[float, float]) -> None:
    for axis, square in ((axes.xaxis, _SQUARE_S), (axes.yaxis, _SQUARE_MV)):
        axis.set_major_locator(MultipleLocator(square))
        axis.set_minor_locator(MultipleLocator(square / 5))
    axes.grid(which="major", color=_PAPER, linewidth=0.8)
    axes.grid(which="minor", color=_PAPER, linewidth=0.25)
    axes.tick_params(which="both", length=0, labelbottom=False, labelleft=False)
    axes.spines[:].set_color(_PAPER)
    axes.set(xlim=times_s[[0, -1]], ylim=limits_mv, aspect=_SQUARE_S / _SQUARE_MV)
