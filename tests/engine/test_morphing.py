import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate
from support.checks import assert_same_morphs
from support.directions import move_per_score
from support.simulation import edited, simulate

import ekgmorph
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.morph.directions import make_direction
from ekgmorph.morph.keeping import keep_nothing


def raw(model, outcome, values):
    return model.outcomes[outcome].to_score(np.asarray(values, float))


def test_frames_start_at_the_beat_and_have_the_scores_reported(model, beats):
    morphs = model.morph(beats[:20], "age", by=12)
    assert morphs.frames.shape == (20, 17, 8, 80)
    assert set(morphs.status) == {"reached"}
    np.testing.assert_array_equal(morphs.frames[:, 0], beats[:20])
    rescored = model.predict(morphs.frames.reshape(-1, 8, 80))["age"].reshape(20, 17)
    np.testing.assert_allclose(morphs.scores, rescored, atol=0.02)
    np.testing.assert_allclose(np.diff(morphs.scores), 12 / 16, atol=0.25)


@pytest.mark.parametrize(
    ("outcome", "to"), [("age", 45), ("age", "p85"), ("mi", 0.4), ("bbb", "P50")]
)
def test_numbers_and_percentiles_are_reached_from_either_side(model, beats, outcome, to):
    reference = model.outcomes[outcome].predictor.reference
    target = reference.percentiles[int(to[1:])] if isinstance(to, str) else raw(model, outcome, to)
    morphs = model.morph(beats[:30], outcome, to)
    reached = morphs.status == "reached"
    assert reached.mean() >= 0.9
    ends = raw(model, outcome, model.predict(morphs.frames[reached, -1])[outcome])
    assert np.abs(ends - target).max() <= 0.01 * reference.std


def test_a_beat_past_high_is_left_unchanged(model, beats):
    past = model.morph(beats[:4], "age", "p95").frames[:, -1]
    morphs = model.morph(past, "age", "high")
    assert morphs.status.tolist() == ["already_there"] * 4
    np.testing.assert_array_equal(morphs.frames, np.repeat(past[:, None], 17, axis=1))
    assert morphs.summary.count == 0


def test_an_unreachable_target_is_not_called_reached(model, beats):
    assert set(model.morph(beats[:8], "age", 5000).status) <= {"out_of_range", "stalled"}


def test_a_change_that_leaves_0_to_1_fails_with_its_reason(model, beats):
    low = model.morph(beats[:2], "mi", 0.1).frames[:, -1]
    morphs = model.morph(low, "mi", by=-0.5)
    assert morphs.status.tolist() == ["failed"] * 2
    assert "cannot change by -0.5" in morphs.reasons[0]


def test_a_result_does_not_depend_on_its_batch_or_threads(model, beats):
    together = model.morph(beats[:300], "mi", "high")
    for index in (0, 150, 299):
        alone = model.morph(beats[index], "mi", "high")
        np.testing.assert_allclose(alone.frames[0], together.frames[index], atol=1e-4)
    assert_same_morphs(ekgmorph.load_model(threads=1).morph(beats[:300], "mi", "high"), together)


@pytest.mark.parametrize("direction", ["population", "gradient", "riemannian"])
@pytest.mark.parametrize("outcome", ["age", "bbb", "st_elevation", "mi"])
def test_end_points_match_a_finely_integrated_path(model, beats, outcome, direction):
    morphs = model.morph(beats[:10], outcome, "high", direction=direction)
    morphs = morphs[morphs.status == "reached"]
    networks, head = model.networks, model.outcomes[outcome].predictor.head
    start = morphs.latents[:, 0]
    residual = morphs.starts - networks.decode(start)
    span = np.diff(raw(model, outcome, morphs.scores[:, [0, -1]]))
    steering = make_direction(direction, networks, outcome, keep_nothing)

    def velocity(_, latents):
        at = latents.reshape(start.shape).astype("f")
        score, gradient = networks.probe(head, residual)(at, np.arange(len(at)))
        return (span * move_per_score(steering, at, score, gradient)).ravel()

    fine = scipy.integrate.solve_ivp(velocity, (0, 1), start.ravel(), rtol=1e-4, atol=1e-4)
    expected = residual + networks.decode(fine.y[:, -1].reshape(start.shape))
    miss, change = (
        np.linalg.norm((expected - morphs.frames[:, frame]).reshape(len(start), -1), axis=1)
        for frame in (-1, 0)
    )
    assert len(morphs) >= 5
    assert np.median(miss / change) < 0.05


def test_a_recording_that_gives_no_beat_keeps_its_place(model):
    recordings = [
        simulate(),
        edited(simulate(), lambda signal: signal[7].fill(0)),
        simulate(seed=1),
    ]
    morphs = model.morph(recordings, "age", by=5)
    assert morphs.status.tolist() == ["reached", "failed", "reached"]
    assert morphs.ids == ["0", "1", "2"]
    assert "V2 is flat" in morphs.reasons[1]
    assert np.isnan(morphs.frames[1]).all()
    beats = model.beats(recordings)
    assert (beats.ids, list(beats.errors)) == (["0", "2"], ["1"])
    np.testing.assert_array_equal(beats.recording(1).signal, recordings[2].signal)
    with pytest.raises(RecordingError, match="'1' gave no beat: lead V2"):
        model.predict(recordings)


def test_the_callers_array_is_neither_changed_nor_kept(model, beats):
    mine = beats[:3].copy()
    morphs = model.morph(mine, "age", by=5)
    np.testing.assert_array_equal(mine, beats[:3])
    mine.fill(0)
    np.testing.assert_array_equal(morphs.frames[:, 0], beats[:3])


def test_no_beats_give_no_morphs(model):
    morphs = model.morph([], "age", "high")
    assert (morphs.frames[:].shape, morphs.summary.count) == ((0, 17, 8, 80), 0)
    assert model.predict(np.empty((0, 8, 80)))["age"].shape == (0,)


def test_serving_and_morphing_import_no_heavy_extras():
    code = """
import os, sys, ekgmorph
model = ekgmorph.load_model()
model.morph(model.sample(1), "age", by=1)
heavy = {"torch", "celery", "redis", "grpc", "pydicom", "scipy"}
print(os.environ["ORT_DISABLE_TELEMETRY"], *heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1"]


def test_beats_cut_for_another_model_are_refused(model, mlp_bundle):
    with pytest.raises(InputError, match="cut them again"):
        ekgmorph.load_model(mlp_bundle).predict(model.beats(simulate()))
