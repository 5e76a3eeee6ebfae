"""One recording to its beats, in a model's spec."""

from dataclasses import dataclass

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats import quality
from ekgmorph.beats.alignment import align_dominant
from ekgmorph.beats.baseline import estimate_baseline
from ekgmorph.beats.detection import ANALYSIS_HZ, find_complexes, qrs_band
from ekgmorph.beats.gaps import bridge_gaps, find_gaps, windows_clear
from ekgmorph.beats.resampling import resample, resampled_rate, windows_at
from ekgmorph.errors import RecordingError
from ekgmorph.leads import select_leads
from ekgmorph.recordings.recording import Recording
from ekgmorph.spec import BeatSpec

# Raise this when the same recording would give another beat; it invalidates beat caches.
PIPELINE_VERSION = 1

# The detector learns its thresholds from this much signal.
_SHORTEST_S = 2.0


@dataclass(frozen=True)
class Cut:
    """`[n, leads, samples]` and, per beat, its flags and the times of the complexes in it."""

    signal: Floats
    flags: list[tuple[str, ...]]
    times_s: list[Floats]


def cut_beats(recording: Recording, spec: BeatSpec, *, every_beat: bool = False) -> Cut:
    """The median of the recording's dominant beats, or each whole beat."""
    signal = select_leads(recording.signal, recording.leads, spec.leads)
    if (recording.rate_hz, signal.shape[1]) == (spec.rate_hz, spec.samples):
        cut = _take_as_cut(signal, spec)
    else:
        cut = _cut_strip(signal, recording.rate_hz, spec, every_beat)
    quality.check_height(float(np.median(np.ptp(cut.signal, axis=2).max(axis=1))))
    shared = ("limb_leads_inconsistent",) * quality.breaks_limb_laws(recording)
    shared += ("low_sampling_rate",) * (recording.rate_hz < spec.rate_hz)
    by_size = quality.amplitude_flags(cut.signal, spec.leads)
    flags = [own + sized + shared for own, sized in zip(cut.flags, by_size, strict=True)]
    return Cut(cut.signal, flags, cut.times_s)


def _take_as_cut(signal: Floats, spec: BeatSpec) -> Cut:
    if not np.isfinite(signal).all():
        raise RecordingError("the beat holds NaN or infinite samples; supply a whole beat")
    return Cut(signal[None], [()], [np.array([spec.anchor / spec.rate_hz])])


def _cut_strip(signal: Floats, rate_hz: float, spec: BeatSpec, every_beat: bool) -> Cut:
    _check_extent(signal.shape[1], rate_hz, spec)
    gaps = find_gaps(signal, rate_hz)
    quality.check_signal(signal, gaps, spec.leads)
    if gaps.any(axis=0).all():
        raise RecordingError(
            "at no moment are all leads valid, as when leads are recorded one after another; "
            "export the leads recorded simultaneously"
        )
    signal = bridge_gaps(signal, gaps)
    coarse = resample(signal, rate_hz, ANALYSIS_HZ)
    coarse_hz, fine_hz = (resampled_rate(rate_hz, hz) for hz in (ANALYSIS_HZ, spec.rate_hz))
    band = qrs_band(coarse)
    centres = find_complexes(band)

    before_s, after_s = spec.times_s[[0, -1]]

    def whole(centres: Floats) -> np.ndarray:
        times_s = centres / coarse_hz
        clear = windows_clear(gaps, (times_s + before_s) * rate_hz, (times_s + after_s) * rate_hz)
        if not clear.any():
            raise RecordingError(
                f"none of the {len(centres)} QRS complexes found is a whole beat, clear of the "
                "strip's ends and of invalid samples; supply a longer or cleaner strip"
            )
        return clear

    centres, dominant = align_dominant(band, centres, whole(centres))
    usable = whole(centres)
    typical = usable & dominant
    if typical.sum() < 1 + (usable.sum() >= 4):
        raise RecordingError(
            f"no two of the {usable.sum()} complexes found look alike, so the signal is noise or "
            "has no dominant beat; supply a cleaner strip"
        )

    fine = coarse if spec.rate_hz == ANALYSIS_HZ else resample(signal, rate_hz, spec.rate_hz)
    positions = np.arange(fine.shape[1]) * coarse_hz / fine_hz
    fine = fine - estimate_baseline(coarse, centres[typical], positions)
    times_s = centres / coarse_hz
    beats = windows_at(fine, times_s[usable] * fine_hz - spec.anchor, spec.samples)
    dominant_beats = beats[dominant[usable]]
    median = np.median(dominant_beats, axis=0)
    flags = quality.rhythm_flags(times_s, dominant_beats, median)
    if not every_beat:
        return Cut(median[None], [flags], [times_s[typical]])
    each = [flags if is_dominant else (*flags, "atypical_beat") for is_dominant in dominant[usable]]
    return Cut(beats, each, list(times_s[usable, None]))


def _check_extent(samples: int, rate_hz: float, spec: BeatSpec) -> None:
    if rate_hz < min(quality.LOWEST_RATE_HZ, spec.rate_hz):
        raise RecordingError(
            f"the sampling rate is {rate_hz:g} Hz, too low to show a QRS; supply a recording at "
            f"{quality.LOWEST_RATE_HZ} Hz or more"
        )
    if samples < _SHORTEST_S * rate_hz:
        raise RecordingError(
            f"the recording lasts {samples / rate_hz:.3g} s ({samples} samples); supply a strip of "
            f"at least {_SHORTEST_S:g} s, or a ready-cut beat of exactly {spec.samples} samples at "
            f"{spec.rate_hz:g} Hz"
        )
