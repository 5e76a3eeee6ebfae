"""A morph's largest measured changes, in plain words. The QRS duration comes first."""

import numpy as np

from ekgmorph.beats.measurements import Measurements, change

_MOST_CLAUSES = 4
# Its name, the least change worth a mention, and the verbs for less and for more.
_GLOBAL = {
    "qrs_ms": ("QRS", 8.0, "narrows", "widens"),
    "pr_ms": ("PR", 20, "shortens", "lengthens"),
    "qt_ms": ("QT", 20, "shortens", "lengthens"),
    "axis_deg": ("the axis", 20, "turns left", "turns right"),
}
_BY_LEAD = {
    "st_mv": ("ST", 0.04, "falls", "rises"),
    "t_mv": ("T", 0.15, "falls", "rises"),
    "r_mv": ("R", 0.35, "shrinks", "grows"),
}


def describe(measured: Measurements, morph: int, frame: int = -1) -> str:
    """For measurements shaped `[n, frames]`: what differs in `frame` from the first."""
    clauses: list[tuple[float, str]] = []
    for name, (subject, least, *verbs) in _GLOBAL.items():
        before, after = getattr(measured, name)[morph, [0, frame]]
        if abs(moved := change(name, before, after)) >= least:
            unit = "°" if name == "axis_deg" else " ms"
            words = f"{subject} {verbs[int(moved > 0)]} from {before:.0f} to {after:.0f}{unit}"
            clauses.append((np.inf if name == "qrs_ms" else float(abs(moved)) / least, words))
    for name, (subject, least, *verbs) in _BY_LEAD.items():
        before, after = getattr(measured, name)[morph, [0, frame]]
        moves = np.nan_to_num(after - before)
        if (size := np.abs(moves).max()) >= least:
            lead = np.abs(moves).argmax()
            along = moves * np.sign(moves[lead]) >= max(least, size / 2)
            leads = ", ".join(np.array(measured.leads)[along])
            amount = f"{'by up to' if along.sum() > 1 else 'by'} {size:.2f} mV"
            clauses.append(
                (size / least, f"{subject} {verbs[int(moves[lead] > 0)]} {amount} in {leads}")
            )
    if not clauses:
        unmeasured = np.isnan(measured.qrs_ms[morph, [0, frame]]).any()
        return "The beat cannot be measured." if unmeasured else "No measurement changes much."
    text = "; ".join(words for _, words in sorted(clauses, reverse=True)[:_MOST_CLAUSES])
    return f"{text[0].upper()}{text[1:]}."
