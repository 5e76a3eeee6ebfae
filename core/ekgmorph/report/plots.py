"""Matplotlib figures of one morph and of a cohort's. The HTML report shows the same ones."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ekgmorph.arrays import Floats
from ekgmorph.beats.measurements import measure
from ekgmorph.evidence.sentences import describe
from ekgmorph.morph.summary import Summary
from ekgmorph.report.paper import MM_PER_MV, MM_PER_S, PULSE_MM, lay_out, smooth_leads
from ekgmorph.results.morphs import Morphs
from ekgmorph.spec import BeatSpec

_BEFORE, _AFTER, _PAPER = "#1a1a1a", "#0b62d6", "#f0b9b9"
_COMPONENT_COLOURS = (_AFTER, "#d9730d", "#2a8c55", "#8a4fbf")
_SHOWN_EIGENVALUES = 40


def plot_morph(morphs: Morphs, index: int = 0, *, frame: int = -1, cabrera: bool = False) -> Figure:
    """One morph over its original on EKG paper, in the standard or the Cabrera order."""
    spec, pair = morphs.spec, morphs.frames[index, [0, frame]]
    signal, times_s = smooth_leads(pair, spec)
    sheet = lay_out(signal, spec, cabrera=cabrera)
    figure = Figure(figsize=(9, 9 * sheet.height / sheet.width + 1), layout="constrained")
    axes = figure.subplots()
    for step, width in ((1, 0.25), (5, 0.8)):
        lines = [[(x, 0), (x, sheet.height)] for x in range(0, sheet.width + 1, step)]
        lines += [[(0, y), (sheet.width, y)] for y in range(0, sheet.height + 1, step)]
        axes.add_collection(LineCollection(lines, colors=_PAPER, linewidths=width))
    for baseline in {place.y for place in sheet.places}:
        axes.plot(PULSE_MM[0], baseline - PULSE_MM[1], color=_BEFORE, linewidth=1)
    for place in sheet.places:
        x = place.x + MM_PER_S * times_s
        before, after = place.y - MM_PER_MV * place.sign * signal[:, place.lead]
        traces = axes.plot(x, before, _BEFORE, x, after, _AFTER, linewidth=1.1)
        axes.text(place.x + 1, place.y - 6, place.label, weight="bold", parse_math=False)
    axes.set(xlim=(0, sheet.width), ylim=(sheet.height, 0), aspect="equal")
    axes.set_axis_off()
    first, last = morphs.scores[index, [0, frame]]
    labels = [f"original: {morphs.outcome} {first:.3g}", f"morphed (synthetic): {last:.3g}"]
    title = "25 mm/s, 10 mm/mV"
    figure.legend(traces, labels, title=title, loc="outside lower center", ncols=2, frameon=False)
    sentence = describe(measure(pair[None], spec), 0)
    figure.suptitle(sentence, fontsize="medium", wrap=True, parse_math=False)
    return figure


def plot_mean_change(summary: Summary, spec: BeatSpec) -> Figure:
    """The mean change in each lead, with a band of one standard deviation."""
    figure, panels = _lead_panels(spec, "change, mV")
    for axes, mean, std in zip(panels, summary.mean, summary.std, strict=True):
        axes.fill_between(spec.times_s, mean - std, mean + std, color=_AFTER, alpha=0.2, lw=0)
        axes.plot(spec.times_s, mean, color=_AFTER)
    return figure


def plot_components(summary: Summary, spec: BeatSpec, count: int = 3) -> Figure:
    """The leading ways in which morphs differ from the mean, each one standard deviation large."""
    figure, panels = _lead_panels(spec, "change, mV")
    shares = summary.eigenvalues / (summary.eigenvalues.sum() or 1)
    for number, component in enumerate(summary.components[:count]):
        colour = _COMPONENT_COLOURS[number % len(_COMPONENT_COLOURS)]
        waves: Floats = component * np.sqrt(summary.eigenvalues[number])
        for axes, wave in zip(panels, waves, strict=True):
            (line,) = axes.plot(spec.times_s, wave, color=colour, linewidth=1.1)
        line.set_label(f"component {number + 1}: {shares[number]:.0%} of the variance")
    if len(summary.components):
        figure.legend(loc="outside upper center", ncols=count, frameon=False)
    return figure


def plot_spectrum(summary: Summary) -> Figure:
    """The leading eigenvalues of the morph covariance."""
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots()
    values = summary.eigenvalues[summary.eigenvalues > 0][:_SHOWN_EIGENVALUES]
    axes.semilogy(np.arange(1, len(values) + 1), values, "o-", color=_AFTER, markersize=4)
    axes.set(xlabel="component", ylabel="variance, mV²")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _lead_panels(spec: BeatSpec, quantity: str) -> tuple[Figure, list[Axes]]:
    columns = min(4, len(spec.leads))
    rows = -(-len(spec.leads) // columns)
    # Fixed margins, since Matplotlib's automatic ones take longer than all the drawing.
    height = 1.8 * rows + 1
    figure = Figure(figsize=(10, height))
    margins = {"left": 0.075, "right": 0.99, "bottom": 0.55 / height, "top": 1 - 0.55 / height}
    grid = figure.subplots(
        rows,
        columns,
        sharex=True,
        sharey=True,
        squeeze=False,
        gridspec_kw=margins | {"wspace": 0.08},
    )
    for unused in grid.flat[len(spec.leads) :]:
        unused.remove()
    for axes, lead in zip(grid.flat, spec.leads, strict=False):
        axes.text(0.03, 0.9, lead, transform=axes.transAxes, weight="bold", parse_math=False)
        axes.axhline(0, color="#999999", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds from the QRS", fontsize="medium")
    figure.supylabel(quantity, fontsize="medium", x=0.005)
    return figure, list(grid.flat[: len(spec.leads)])
