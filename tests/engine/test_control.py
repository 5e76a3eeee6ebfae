"""Directions, held outcomes, kept leads and times, and the range of real beats."""

import numpy as np
import pytest
from support.checks import assert_same_morphs
from support.directions import trend_at

import ekgmorph
from ekgmorph.model.trend import Trend
from ekgmorph.morph.directions import make_direction
from ekgmorph.morph.keeping import keep_nothing
from ekgmorph_trainer.population import fit_trend


def change(morphs):
    return morphs.frames[:, -1] - morphs.frames[:, 0]


def test_the_riemannian_direction_solves_the_decoders_metric(model, beats):
    networks = model.networks
    latent = networks.encode(beats[:1])
    gradient = np.random.default_rng(0).standard_normal(latent.shape, np.float32)
    move = make_direction("riemannian", networks, "age", keep_nothing).metric(latent, gradient)[0]
    basis = np.eye(640, dtype=np.float32).reshape(-1, 8, 80)
    (jacobian,) = networks.graphs["decoder_vjp"](latent=latent.repeat(640, 0), cotangent=basis)
    metric = jacobian.T.astype(float) @ jacobian
    exact = np.linalg.solve(metric + 1e-3 * np.diag(metric).mean() * np.eye(len(metric)), *gradient)
    assert move @ exact / np.linalg.norm(move) / np.linalg.norm(exact) > 0.99


def test_the_riemannian_direction_changes_the_signal_least(model, beats):
    sizes = {
        name: np.linalg.norm(
            change(model.morph(beats[:8], "age", by=3, direction=name)), axis=(1, 2)
        )
        for name in ("riemannian", "gradient", "population")
    }
    assert (sizes["riemannian"] < np.minimum(sizes["gradient"], sizes["population"])).all()


def test_the_trend_recovers_a_known_shift_and_spread():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=40_000)
    latents = rng.normal(size=(40_000, 3)) * [1, 1, 5]
    latents[:, 0] += 2 * scores
    latents[:, 1] *= np.exp(0.3 * scores)
    knots, content = fit_trend(latents, scores)
    velocity = trend_at(Trend.from_file(knots, content), np.float32([[0, 1, 2]]), np.zeros(1))
    np.testing.assert_allclose(velocity[0], [2, 0.3, 0], atol=0.1)


def test_a_trend_is_not_made_of_chance_when_scores_are_few_or_in_two_clumps():
    rng = np.random.default_rng(0)
    for count in (150, 6000):
        scores = rng.integers(2, size=count) + rng.normal(0, 0.02, count)
        latents = rng.normal(size=(count, 100))
        latents[:, 0] = 2 * scores
        trend = Trend.from_file(*fit_trend(latents, scores))
        velocity = trend_at(trend, latents[:100].astype("f"), rng.random(100))
        assert np.linalg.norm(velocity - 2 * np.eye(100)[0], axis=1).mean() < 2


@pytest.mark.parametrize("direction", ["population", "gradient", "riemannian"])
def test_held_outcomes_stay_while_another_moves(model, beats, direction):
    free, held = (
        model.morph(beats[:10], "age", by=12, direction=direction, hold=hold)
        for hold in ((), ["mi", "st_elevation"])
    )
    assert set(held.status) == {"reached"}

    def drift(morphs, name):
        outcome = model.outcomes[name]
        scores = outcome.to_score(model.predict(morphs.frames[:].reshape(-1, 8, 80))[name])
        return np.abs(scores.reshape(10, -1) - scores[::17, None]) / outcome.predictor.reference.std

    for name in ("mi", "st_elevation"):
        assert drift(held, name)[:, -1].max() < 0.01 < drift(free, name)[:, -1].max()
        assert drift(held, name).max() < 0.05


def test_kept_leads_and_times_do_not_change_by_any_route(model, beats, server, tmp_path):
    options = {"by": 8, "keep_leads": ["v1", "III"], "keep_ms": (-60, 60), "hold": ["bbb"]}
    morphs = model.morph(beats[:10], "age", **options)
    assert set(morphs.status) == {"reached"}
    moved = model.spec.with_all_leads(change(morphs))
    assert not moved[:, 6].any()
    assert not moved[..., 26:39].any()
    assert np.abs(moved[:, 2]).max() < 1e-6 < 0.01 < np.abs(moved[:, 0]).max()
    rescored = model.predict(morphs.frames[:, -1])["age"]
    np.testing.assert_allclose(rescored, morphs.scores[:, 0] + 8, atol=0.15)

    morphs.save(tmp_path)
    assert_same_morphs(ekgmorph.open_results(tmp_path), morphs)
    np.testing.assert_allclose(
        ekgmorph.open_summary(tmp_path).mean, change(morphs).mean(0), atol=1e-6
    )
    assert_same_morphs(server.client.morph(beats[:10], "age", **options), morphs)
    job = server.client.submit(beats[:10], "age", **options)
    assert_same_morphs(job.result(60), morphs)
    np.testing.assert_allclose(job.summary().mean, morphs.summary.mean, atol=1e-4)


def test_a_morph_past_every_real_patient_stops_out_of_range(model, beats):
    morphs = model.morph(beats[:8], "age", 150)
    assert set(morphs.status) == {"out_of_range"}
    assert (morphs.scores[:, 0] < morphs.scores[:, -1]).all()
    assert morphs.scores.max() < 115


def test_a_beat_that_the_model_cannot_reconstruct_is_flagged(model, beats):
    noisy = beats[0] + np.random.default_rng(0).normal(0, 0.15, beats[0].shape)
    morphs = model.morph(np.stack([beats[0], noisy]), "age", by=1)
    assert morphs.flags == [(), ("poor_reconstruction",)]


@pytest.mark.parametrize("direction", ["population", "gradient", "riemannian"])
def test_a_predictor_of_t_amplitude_moves_it_by_the_amount_asked(mlp_bundle, cohort, direction):
    model = ekgmorph.load_model(mlp_bundle)
    morphs = model.morph(
        cohort / "records/site0/r00[0-3]?.hea", "t_wave", by=0.1, direction=direction
    )
    in_v5 = np.diff(morphs.measurements.t_mv[..., morphs.measurements.leads.index("V5")])
    # The simulated T wave's axis projects onto V5 with a gain of 1.
    assert np.median(in_v5) == pytest.approx(0.1, rel=0.15 if direction == "population" else 0.35)
