from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.simulation import Heart, beat_times, edited, simulate

from ekgmorph import BeatSpec, Recording
from ekgmorph.beats.cutting import cut_beats
from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS, select_leads

SPEC = BeatSpec()


def median(recording, spec=SPEC):
    return cut_beats(recording, spec).signal[0]


def flags(recording, spec=SPEC):
    return cut_beats(recording, spec).flags[0]


def only(recording, leads):
    return Recording(
        select_leads(recording.signal, recording.leads, leads), leads, recording.rate_hz
    )


def error_against_truth(recording, heart, first_time, spec=SPEC):
    """The largest error in millivolts, given the true time of the first beat used."""
    cut = cut_beats(recording, spec)
    truth = heart.beat(spec.times_s + cut.times_s[0][0] - first_time)
    return np.abs(cut.signal[0] - truth).max()


CLEAN = simulate()


@pytest.mark.parametrize("rate", [100, 128, 250, 360, 500, 977.5, 2000])
def test_any_rate_gives_the_true_beat(rate):
    heart = Heart(qrs_width=1.4)
    assert error_against_truth(simulate(heart, rate=rate), heart, beat_times()[0]) < 0.025


def test_a_fast_model_keeps_detail_that_a_slow_one_cannot():
    heart, spec = Heart(qrs_width=0.5), BeatSpec(rate_hz=500, samples=400, anchor=150)
    recording = simulate(heart, rate=1000)
    assert error_against_truth(recording, heart, beat_times()[0], spec) < 0.04
    assert error_against_truth(recording, heart, beat_times()[0]) > 0.1


@given(st.floats(0, 0.01))
def test_alignment_is_finer_than_a_sample(shift):
    times = beat_times() + shift
    found = cut_beats(simulate(Heart(qrs_width=1.3), rate=100, times=times), SPEC).times_s[0]
    lags = found - times[: len(found)]
    assert np.ptp(lags) < 0.001
    assert abs(lags.mean()) < 0.01


def test_wander_and_offsets_are_removed_without_bending_the_st_segment():
    t = np.arange(5000) / 500

    def drift(signal):
        signal += 0.4 * np.sin(2 * np.pi * 0.15 * t) + 0.1 * t + 25

    assert np.abs(median(edited(CLEAN, drift)) - median(CLEAN)).max() < 0.02


@given(st.permutations(STANDARD_LEADS))
def test_leads_go_by_name_in_any_order_and_case(order):
    shuffled = replace(only(CLEAN, order), leads=[lead.lower() for lead in order])
    np.testing.assert_allclose(median(shuffled), median(CLEAN), atol=1e-5)


@pytest.mark.parametrize("limbs", [("I", "III"), ("II", "aVL"), ("aVR", "aVF")])
def test_missing_limb_leads_are_derived(limbs):
    np.testing.assert_allclose(
        median(only(CLEAN, (*limbs, *STANDARD_LEADS[6:]))), median(CLEAN), atol=1e-4
    )


def test_the_other_four_leads_follow_from_the_eight():
    twelve = SPEC.with_all_leads(only(CLEAN, SPEC.leads).signal)
    assert SPEC.all_leads == STANDARD_LEADS
    np.testing.assert_allclose(twelve[2], twelve[1] - twelve[0], atol=1e-6)
    np.testing.assert_allclose(twelve[3], -(twelve[0] + twelve[1]) / 2, atol=1e-6)
    np.testing.assert_allclose(twelve[4] + twelve[5], -twelve[3], atol=1e-6)


@pytest.mark.parametrize(
    "heart", [Heart(qrs_mv=-1, t_mv=-0.3), Heart(qrs_width=2.3), Heart(t_mv=1.2)]
)
def test_inverted_wide_and_tall_t_complexes(heart):
    recording = simulate(heart)
    assert len(cut_beats(recording, SPEC).times_s[0]) == 10
    assert error_against_truth(recording, heart, beat_times()[0]) < 0.04


def test_pacing_spikes_do_not_count_as_beats():
    heart, times = Heart(qrs_width=2), beat_times()

    def pace(signal):
        for at in times:
            signal[6:, round((at - 0.07) * 1000) + np.arange(2)] += 3

    found = cut_beats(edited(simulate(heart, rate=1000), pace), SPEC).times_s[0]
    np.testing.assert_allclose(found, times[:10], atol=0.03)


@pytest.mark.parametrize("every", [1, 3])
def test_ectopic_beats_stay_out_of_the_median_even_in_bigeminy(every):
    times = beat_times(interval=1.7)
    recording = simulate(times=times, ectopic=times[::every] + 0.68)
    assert error_against_truth(recording, Heart(), times[0]) < 0.08
    each = cut_beats(recording, SPEC, every_beat=True)
    atypical = [
        t[0] for t, own in zip(each.times_s, each.flags, strict=True) if "atypical_beat" in own
    ]
    np.testing.assert_allclose(atypical, (times[::every] + 0.68)[: len(atypical)], atol=0.04)
    assert len(atypical) >= 2


def test_every_beat_gives_each_whole_beat():
    each = cut_beats(CLEAN, SPEC, every_beat=True)
    assert each.signal.shape == (10, 8, 80)
    assert np.abs(each.signal - median(CLEAN)).max() < 0.03


@pytest.mark.parametrize("at", [0.0, 4.75, 9.6])
def test_a_calibration_pulse_is_not_a_beat(at):
    def pulse(signal):
        signal[:, round(at * 500) + 10 : round(at * 500) + 110] += 1

    each = cut_beats(edited(CLEAN, pulse), SPEC, every_beat=True)
    assert len(each.signal) >= 8
    assert np.abs(each.signal - median(CLEAN)).max() < 0.04


def test_beats_that_touch_invalid_samples_are_dropped():
    times = beat_times()

    def gap(signal):
        signal[7, round(times[3] * 500) + 100 :][:5] = np.nan

    found = cut_beats(edited(CLEAN, gap), SPEC).times_s[0]
    np.testing.assert_allclose(found, np.delete(times[:10], 3), atol=0.01)


def test_one_huge_artefact_does_not_blind_the_detector():
    def knock(signal):
        signal[8, 100:110] += 25

    assert len(cut_beats(edited(CLEAN, knock), SPEC).times_s[0]) >= 9


@pytest.mark.parametrize(("seconds", "count"), [(2.1, 2), (3.0, 3)])
def test_a_strip_of_two_or_three_beats(seconds, count):
    recording = simulate(seconds=seconds)
    assert len(cut_beats(recording, SPEC).times_s[0]) == count
    assert ("few_beats" in flags(recording)) == (count < 3)
    assert np.abs(median(recording) - median(CLEAN)).max() < 0.04


def test_half_an_hour():
    recording = simulate(rate=249.95, seconds=1800)
    found, times = cut_beats(recording, SPEC).times_s[0], beat_times(1800)
    assert len(found) >= len(times) - 1
    np.testing.assert_allclose(found, times[: len(found)], atol=0.01)
    assert np.abs(median(recording) - median(CLEAN)).max() < 0.02


def test_a_ready_cut_beat_only_has_its_leads_mapped():
    beat = median(CLEAN)
    given = Recording(SPEC.with_all_leads(beat)[::-1], STANDARD_LEADS[::-1], 100)
    np.testing.assert_array_equal(median(given), beat)


def in_turn(signal):
    for lead in range(12):
        outside = np.arange(5000) // 1250 != lead // 3
        signal[lead, outside] = 0


def scaled(factor):
    return replace(CLEAN, signal=CLEAN.signal * factor)


NOISE = Recording(np.random.default_rng(0).normal(0, 0.2, (12, 5000)), STANDARD_LEADS, 500)
REFUSED = {
    "lead V3 is missing": only(CLEAN, [x for x in STANDARD_LEADS if x != "V3"]),
    "lead I is missing": only(CLEAN, ("II", *STANDARD_LEADS[6:])),
    "lead V2 is flat": edited(CLEAN, lambda signal: signal[7].fill(0.3)),
    "V6 is flat": scaled(0),
    "one after another": edited(CLEAN, in_turn),
    r"amplitude is 1\.\d+e\+03 mV": scaled(1000),
    r"amplitude is 0\.001": scaled(0.001),
    "normalised": replace(CLEAN, signal=CLEAN.signal / np.ptp(CLEAN.signal, axis=1)[:, None]),
    "noise": NOISE,
    "lasts 1 s": simulate(seconds=1),
    "rate is 60 Hz": simulate(rate=60),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause(cause):
    with pytest.raises(RecordingError, match=cause):
        cut_beats(REFUSED[cause], SPEC)


def test_doubtful_recordings_are_flagged_and_extreme_real_ones_are_not():
    mislabelled = replace(CLEAN, leads=("II", "I", *STANDARD_LEADS[2:]))
    assert flags(mislabelled) == ("limb_leads_inconsistent",)
    assert flags(scaled(8)) == flags(scaled(0.08)) == ("unusual_amplitude",)
    assert flags(simulate(rate=100), BeatSpec(rate_hz=250, samples=200, anchor=80)) == (
        "low_sampling_rate",
    )
    assert flags(CLEAN) == flags(scaled(0.3)) == flags(scaled(3.5)) == ()


@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-3, 1.0, 1e30]), st.integers(1, 1500))
def test_any_samples_give_a_beat_or_a_refusal(seed, scale, samples):
    rng = np.random.default_rng(seed)
    signal = simulate(rate=100, seconds=15).signal[:, :samples] * rng.choice([1, scale], (12, 1))
    signal[rng.random(signal.shape) < rng.choice([0, 1e-3, 0.3])] = np.nan
    try:
        beat = median(Recording(signal, STANDARD_LEADS, 100))
    except RecordingError:
        return
    assert np.isfinite(beat).all()
