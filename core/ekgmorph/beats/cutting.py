"""One recording to its beats, in a model's spec."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ekgmorph.arrays import Floats, Mask
from ekgmorph.beats import quality
from ekgmorph.beats.alignment import align_dominant
from ekgmorph.beats.baseline import estimate_baseline
from ekgmorph.beats.detection import ANALYSIS_HZ, find_complexes, qrs_band
from ekgmorph.beats.gaps import bridge_gaps, find_gaps, windows_clear
from ekgmorph.beats.resampling import resample, resampled_rate, windows_at
from ekgmorph.errors import RecordingError
from ekgmorph.leads import select_leads
from ekgmorph.model.strips import StripSpecs, pack_strip
from ekgmorph.recordings.recording import Recording
from ekgmorph.spec import BeatSpec

# Raise this when the same recording would give another beat; it invalidates beat caches.
PIPELINE_VERSION = 1

# The detector learns its thresholds from this much signal.
_SHORTEST_S = 2.0
_RESAMPLING_MARGIN_S = 0.5


@dataclass(frozen=True)
class Cut:
    """`[n, leads, samples]` and, per beat, its flags and the times of the complexes in it.

    `complexes_s` holds the time of every complex, whole or not, and `stands_for(i)` marks those
    that a change to beat `i` belongs on.
    """

    signal: Floats
    flags: list[tuple[str, ...]]
    times_s: list[Floats]
    complexes_s: Floats
    dominant: Mask | None  # None unless the one beat is their median
    levelled_s: Floats  # the complexes that set the baseline

    def stands_for(self, beat: int) -> Mask:
        if self.dominant is None:
            return np.isin(self.complexes_s, self.times_s[beat])
        return self.dominant

    def again(self, recording: Recording, spec: BeatSpec, beat: int) -> Floats:
        """Beat number `beat` from the same complexes, in other leads or at another rate."""
        signal = select_leads(recording.signal, recording.leads, spec.leads)
        dead = ~np.isfinite(signal).any(axis=1, keepdims=True)
        signal = np.where(dead, 0, signal)
        signal = bridge_gaps(signal, ~np.isfinite(signal))
        coarse, times_s = resample(signal, recording.rate_hz, ANALYSIS_HZ), self.times_s[beat]
        beats = _level_windows(signal, coarse, recording.rate_hz, spec, times_s, self.levelled_s)
        return np.where(dead, np.nan, np.median(beats, axis=0))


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
    return replace(cut, flags=flags)


def cut_strips(recording: Recording, cut: Cut, specs: StripSpecs) -> Floats:
    """For each beat of `cut`, its row of strips. They are as recorded, baseline and all."""
    columns = [np.empty((len(cut.signal), 0), np.float32)]
    for _, spec in sorted(specs.items()):
        signal = select_leads(recording.signal, recording.leads, spec.leads)
        needed_s = spec.samples / spec.rate_hz
        used = signal[:, : math.ceil((needed_s + _RESAMPLING_MARGIN_S) * recording.rate_hz)]
        strip = resample(used, recording.rate_hz, spec.rate_hz)[:, : spec.samples]
        if strip.shape[1] < spec.samples or not np.isfinite(strip).all():
            raise RecordingError(
                f"a predictor takes the first {needed_s:g} s of the recording, which is shorter "
                "or has invalid samples there; supply a whole strip"
            )
        beats = range(len(cut.signal))
        columns.append(
            np.array([pack_strip(spec, strip, cut.complexes_s, cut.stands_for(i)) for i in beats])
        )
    return np.concatenate(columns, axis=1)


def _take_as_cut(signal: Floats, spec: BeatSpec) -> Cut:
    if not np.isfinite(signal).all():
        raise RecordingError("the beat holds NaN or infinite samples; supply a whole beat")
    times_s = np.array([spec.anchor / spec.rate_hz])
    return Cut(signal[None], [()], [times_s], times_s, None, times_s)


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
    coarse_hz = resampled_rate(rate_hz, ANALYSIS_HZ)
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

    times_s = centres / coarse_hz
    beats = _level_windows(signal, coarse, rate_hz, spec, times_s[usable], times_s[typical])
    dominant_beats = beats[dominant[usable]]
    median = np.median(dominant_beats, axis=0)
    flags = quality.rhythm_flags(times_s, dominant_beats, median)
    if not every_beat:
        return Cut(median[None], [flags], [times_s[typical]], times_s, dominant, times_s[typical])
    each = [flags if is_dominant else (*flags, "atypical_beat") for is_dominant in dominant[usable]]
    return Cut(beats, each, list(times_s[usable, None]), times_s, None, times_s[typical])


def _level_windows(
    signal: Floats, coarse: Floats, rate_hz: float, spec: BeatSpec, at_s: Floats, level_s: Floats
) -> Floats:
    """The beats `at_s`, less a baseline through the beats at `level_s`."""
    coarse_hz, fine_hz = (resampled_rate(rate_hz, hz) for hz in (ANALYSIS_HZ, spec.rate_hz))
    fine = coarse if spec.rate_hz == ANALYSIS_HZ else resample(signal, rate_hz, spec.rate_hz)
    positions = np.arange(fine.shape[1]) * coarse_hz / fine_hz
    fine = fine - estimate_baseline(coarse, level_s * coarse_hz, positions)
    return windows_at(fine, at_s * fine_hz - spec.anchor, spec.samples)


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
