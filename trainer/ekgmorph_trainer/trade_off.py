"""The plot of what each beta that was tried keeps and costs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure


def plot_trade_off(attempts: Sequence[Mapping[str, float]], least_r2: float, path: Path) -> None:
    """The last attempt is the chosen one."""
    ordered = sorted(attempts, key=lambda attempt: attempt["beta"])
    betas = [attempt["beta"] for attempt in ordered]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    kept, error = figure.subplots(1, 2, sharex=True)
    kept.plot(betas, [attempt["score_kept"] for attempt in ordered], "o-")
    kept.axhline(least_r2, color="grey", linestyle=":")
    kept.set(ylabel="R2 of the score after reconstruction")
    error.plot(betas, [1000 * attempt["mean_absolute_error"] for attempt in ordered], "o-")
    error.set(ylabel="reconstruction error, uV")
    for axes in (kept, error):
        axes.set_xscale("symlog", linthresh=1)
        axes.set(xlabel="beta")
        axes.axvline(attempts[-1]["beta"], color="grey", linestyle="--")
    figure.savefig(path, dpi=110)
