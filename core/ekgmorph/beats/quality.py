"""What makes a recording useless (a refusal) or a beat doubtful (a flag)."""

from collections.abc import Sequence

import numpy as np

from ekgmorph.arrays import Floats, Mask
from ekgmorph.errors import RecordingError
from ekgmorph.leads import LIMB_WEIGHTS, select_leads
from ekgmorph.recordings.recording import Recording

LOWEST_RATE_HZ = 100
# The tallest lead of a beat, peak to peak. No heart is outside these; a wrong unit is.
POSSIBLE_MV = (0.03, 30.0)

_WILDEST_STRIP_MV = 1000.0  # a strip may swing far more than its beats, as an electrode lifts
_FLAT_MV = 0.01
_USUAL_SMALLEST_MV = 0.2
_USUAL_TALLEST_LIMB_MV = 5.0
_USUAL_TALLEST_CHEST_MV = 10.0
_USUAL_BEATS_PER_MINUTE = (25, 250)
_LIMB_LAW_TOLERANCE = 0.2
_NOISE_TOLERANCE = 0.3


def check_signal(signal: Floats, gaps: Mask, leads: Sequence[str]) -> None:
    """Refuse `[leads, samples]` whose scale is impossible, or that has a dead lead."""
    highest = signal.max(axis=1, where=~gaps, initial=-np.inf)
    heights = highest.astype(np.float64) - signal.min(axis=1, where=~gaps, initial=np.inf)
    if 0 < heights.max() < POSSIBLE_MV[0] or heights.max() > _WILDEST_STRIP_MV:
        check_height(float(heights.max()))
    if flat := [lead for lead, height in zip(leads, heights, strict=True) if height < _FLAT_MV]:
        raise RecordingError(
            f"lead {', '.join(flat)} is flat or has no valid samples; check its electrode, or use "
            "a model that doesn't need it"
        )
    if len(leads) >= 3 and np.ptp(heights) < 0.004 * heights.max():
        raise RecordingError(
            f"every lead spans the same amplitude, {heights.max():.3g} mV, so the leads were "
            "normalised or are copies of one; supply the recording in its real units"
        )


def check_height(height_mv: float) -> None:
    """Refuse a beat whose tallest lead no heart could produce."""
    if not POSSIBLE_MV[0] <= height_mv <= POSSIBLE_MV[1]:
        raise RecordingError(
            f"the amplitude is {height_mv:.3g} mV peak to peak, far from any real EKG's (about "
            "0.3 to 8 mV); check the unit and the gain"
        )


def amplitude_flags(beats: Floats, leads: Sequence[str]) -> list[tuple[str, ...]]:
    """Flags that `[n, leads, samples]` earn by their size alone."""
    heights = np.ptp(beats, axis=2)
    tallest = [
        _USUAL_TALLEST_LIMB_MV if x in LIMB_WEIGHTS else _USUAL_TALLEST_CHEST_MV for x in leads
    ]
    unusual = (heights > tallest).any(axis=1) | (heights.max(axis=1) < _USUAL_SMALLEST_MV)
    flat = (heights < _FLAT_MV).any(axis=1)
    return [
        ("unusual_amplitude",) * is_unusual + ("flat_lead",) * is_flat
        for is_unusual, is_flat in zip(unusual.tolist(), flat.tolist(), strict=True)
    ]


def breaks_limb_laws(recording: Recording) -> bool:
    """Whether the stored limb leads disagree with Einthoven's and Goldberger's identities."""
    limbs = [lead for lead in LIMB_WEIGHTS if lead in recording.leads]
    if len(limbs) < 3:
        return False
    stored = select_leads(recording.signal, recording.leads, limbs).astype(np.float64)
    # Slopes over 20 ms ignore the offset and wander that a cart may filter from each lead apart.
    slopes = np.diff(stored[:, :: max(1, round(0.02 * recording.rate_hz))])
    slopes = slopes[:, np.isfinite(slopes).all(axis=0)]
    errors = slopes - select_leads(slopes[:2], limbs[:2], limbs)
    worst, typical = np.square(errors).sum(axis=1).max(), np.square(slopes).sum(axis=1).mean()
    return bool(worst > _LIMB_LAW_TOLERANCE**2 * typical)


def rhythm_flags(times_s: Floats, dominant_beats: Floats, median: Floats) -> tuple[str, ...]:
    """Flags from when all complexes fall, and from how well the dominant beats agree."""
    per_minute = 60 / np.median(np.diff(times_s)) if len(times_s) > 1 else 60
    scatter = np.median(np.square(dominant_beats - median).mean(axis=(1, 2))) / len(dominant_beats)
    earned = {
        "few_beats": len(dominant_beats) < 3,
        "noisy": scatter > _NOISE_TOLERANCE**2 * np.square(median).mean(),
        "unusual_heart_rate": not _USUAL_BEATS_PER_MINUTE[0]
        <= per_minute
        <= _USUAL_BEATS_PER_MINUTE[1],
    }
    return tuple(flag for flag, applies in earned.items() if applies)
