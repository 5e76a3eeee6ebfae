import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from support.simulation import Heart

from ekgmorph import BeatSpec, Recording, measure
from ekgmorph.beats.cutting import cut_beats
from ekgmorph.evidence.sentences import describe
from ekgmorph.leads import INDEPENDENT_LEADS, STANDARD_LEADS, select_leads

SPEC = BeatSpec()


@given(
    st.floats(0.9, 2), st.floats(-0.6, 0.6), st.floats(0.15, 0.6), st.sampled_from([100, 250, 500])
)
def test_a_simulated_beat_gives_its_known_values(width, tilt, t_mv, rate):
    spec = BeatSpec(rate_hz=rate, samples=round(0.8 * rate), anchor=round(0.32 * rate))
    measured = measure(Heart(width, 1, t_mv, tilt).beat(spec.times_s), spec)
    # The simulated waves are Gaussians, which are spent about 2.7 standard deviations out.
    assert measured.qrs_ms == pytest.approx(88 * width, rel=0.2)
    assert measured.bounds_ms[0] == pytest.approx(-170 - 45, abs=12)
    assert measured.bounds_ms[3] == pytest.approx(260 + 100, abs=15)
    assert measured.t_mv[10] == pytest.approx(t_mv, abs=0.03)
    assert measured.r_mv[10] == pytest.approx(1.17 + 0.2 * tilt, abs=0.1)
    assert measured.axis_deg == pytest.approx(np.degrees(np.arctan2(6.4 + 12 * tilt, 9)), abs=3)


def test_a_raised_st_segment_is_measured_in_its_own_leads():
    before = Heart().beat(SPEC.times_s)
    after = before.copy()
    after[3:5] += 0.2 * np.interp(SPEC.times_s, [0.01, 0.04, 0.2, 0.33], [0, 1, 1, 0])
    measured = measure(np.stack([before, after])[None], SPEC)
    np.testing.assert_allclose(
        np.diff(measured.st_mv[0], axis=0)[0],
        0.2 * np.isin(STANDARD_LEADS, ["V2", "V3"]),
        atol=0.01,
    )
    assert describe(measured, 0).startswith("ST rises by up to 0.20 mV in V2, V3")


def test_the_sentence_gives_the_measured_widths():
    measured = measure(np.stack([Heart(w).beat(SPEC.times_s) for w in (1, 1.6)])[None], SPEC)
    before, after = measured.qrs_ms[0]
    assert describe(measured, 0).startswith(f"QRS widens from {before:.0f} to {after:.0f} ms")
    assert describe(measured, 0, frame=0) == "No measurement changes much."


def test_what_cannot_be_measured_is_missing():
    no_p_wave = Heart().beat(SPEC.times_s) * (SPEC.times_s > -0.09)
    measured = measure(
        [no_p_wave, Heart(t_mv=0).beat(SPEC.times_s), 0 * no_p_wave, np.nan * no_p_wave], SPEC
    )
    assert np.isnan(measured.pr_ms).tolist() == [True, False, True, True]
    assert np.isnan(measured.qt_ms).tolist() == [False, True, True, True]
    assert np.isnan(measured.st_mv).all(axis=1).tolist() == [False, False, True, True]
    three = BeatSpec(leads=("V1", "II", "V5"))
    assert np.isnan(
        measure(select_leads(no_p_wave, INDEPENDENT_LEADS, three.leads), three).axis_deg
    )


def marked_bounds(path, times_s):
    """P onset, QRS onset, QRS end and T end in ms: the median over beats, then over leads."""
    waves = [
        ("p", -1, -0.36, -0.03),
        ("N", -1, -0.08, 0.08),
        ("N", 1, -0.08, 0.08),
        ("t", 1, 0.1, 0.55),
    ]
    by_lead = [[] for _ in waves]
    for lead in STANDARD_LEADS:
        marks = wfdb.read_annotations(path, annotator=lead.lower())
        at, symbols = np.asarray(marks.sample) / 500, np.asarray(marks.symbol)
        for found, (symbol, side, earliest, latest) in zip(by_lead, waves, strict=True):
            peaks = np.flatnonzero(
                (symbols == symbol) & (np.roll(symbols, -side) == "()"[side > 0])
            )
            offsets = at[peaks, None] - times_s
            peak, beat = np.nonzero((offsets > earliest) & (offsets < latest))
            if len(peak) >= 2:
                found.append(np.median(at[(peaks[peak] + side) % len(at)] - times_s[beat]))
    return [1000 * np.median(found) if found else np.nan for found in by_lead]


def test_intervals_on_the_half_of_ludb_that_set_no_threshold(real_data):
    beats, marked = [], []
    for number in range(2, 201, 2):
        path = str(real_data / f"ludb/data/{number}")
        counts = wfdb.read_record(path, layout="uniform", kind="digital").signals.values.T
        cut = cut_beats(Recording(counts / 1000, STANDARD_LEADS, 500), SPEC)
        beats.append(cut.signal[0])
        marked.append(marked_bounds(path, cut.times_s[0]))
    measured, (p, onset, end, t) = measure(beats, SPEC), np.transpose(marked)
    for name, truth in {"pr_ms": onset - p, "qrs_ms": end - onset, "qt_ms": t - onset}.items():
        ours = getattr(measured, name)
        errors = (ours - truth)[np.isfinite(ours - truth)]
        unmarked = np.isfinite(ours[np.isnan(truth)])
        print(
            f"{name}: {errors.mean():+.1f} +/- {errors.std():.1f} on {len(errors)} of "
            f"{np.isfinite(truth).sum()}; given for {unmarked.sum()} of {len(unmarked)} unmarked"
        )
        assert len(errors) >= 0.9 * np.isfinite(truth).sum()
        assert abs(errors.mean()) < 8
        assert errors.std() < 15
