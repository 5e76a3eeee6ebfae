"""A strip of EKG in the product's own units."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ekgmorph.arrays import Floats
from ekgmorph.errors import RecordingError
from ekgmorph.leads import INVERTED_AVR, STANDARD_LEADS, canonical_lead
from ekgmorph.recordings.limits import check_extent

# A printout's column lasts 2.5 s, and no connected electrode holds one value for this long.
_PADDING_S = 2.0


@dataclass(frozen=True, eq=False)
class Recording:
    """`signal` is float32 millivolts, `[leads, samples]`, with NaN for invalid samples.

    Infinities and the padding around leads that were recorded one after another become NaN, and
    -aVR becomes aVR. The caller's array is never changed.
    """

    signal: Floats = field(repr=False)
    leads: tuple[str, ...]
    rate_hz: float
    id: str = ""

    def __post_init__(self) -> None:
        signal = _as_float32(self.signal)
        leads = tuple(map(canonical_lead, self.leads))
        check_layout(signal.shape, len(leads))
        check_extent(len(leads), signal.shape[1], self.rate_hz)
        if repeated := [lead for lead in STANDARD_LEADS if leads.count(lead) > 1]:
            raise RecordingError(f"lead {', '.join(repeated)} appears twice; keep one")
        if (infinite := np.isinf(signal)).any():
            signal = np.where(infinite, np.nan, signal)
        if INVERTED_AVR in leads and "aVR" not in leads:
            row = leads.index(INVERTED_AVR)
            signal = signal.copy()
            signal[row] *= -1
            leads = (*leads[:row], "aVR", *leads[row + 1 :])
        object.__setattr__(self, "signal", _without_padding(signal, leads, self.rate_hz))
        object.__setattr__(self, "leads", leads)
        object.__setattr__(self, "rate_hz", float(self.rate_hz))


def check_layout(shape: tuple[int, ...], leads: int) -> None:
    """Refuse any shape but `[leads, samples]`."""
    if len(shape) != 2 or shape[0] != leads:
        transposed = len(shape) == 2 and shape[1] == leads
        advice = "it is transposed, so swap its axes" if transposed else "correct it or the leads"
        raise RecordingError(
            f"the signal has shape {shape}, but {leads} leads need [{leads}, samples]; {advice}"
        )
    if 0 in shape:
        raise RecordingError("the recording has no samples; export it again")


def _as_float32(values: ArrayLike) -> Floats:
    try:
        signal = np.asarray(values)
    except ValueError:
        raise RecordingError("the leads differ in length; pad the short ones with NaN") from None
    if signal.dtype.kind not in "iuf":
        raise RecordingError(f"the signal holds {signal.dtype.name} values; give real numbers")
    if isinstance(values, np.ma.MaskedArray):
        signal = np.where(values.mask, np.nan, signal)
    if signal.dtype == np.float32:
        return signal
    with np.errstate(over="ignore", invalid="ignore"):
        return signal.astype(np.float32)


def _without_padding(signal: Floats, leads: tuple[str, ...], rate_hz: float) -> Floats:
    """Blank the constant stretch before or after a lead's span, if other leads run meanwhile."""
    shortest = max(round(_PADDING_S * rate_hz), 2)
    if signal.shape[1] <= shortest:
        return signal
    standard = [row for row, lead in enumerate(leads) if lead in STANDARD_LEADS]
    blanked = signal
    for direction in (1, -1):
        view = signal[:, ::direction]
        starts_constant = (view[:, :shortest] == view[:, :1]).all(axis=1)
        if not starts_constant.any():
            continue
        # A wholly flat lead gets 0 here and stays as it is, to be reported as flat.
        padding = (view != view[:, :1]).argmax(axis=1)
        earliest = min((padding[row] for row in standard if padding[row]), default=0)
        for row in standard:
            if padding[row] - earliest >= shortest:
                blanked = signal.copy() if blanked is signal else blanked
                blanked[row, ::direction][: padding[row]] = np.nan
    return blanked
