"""The Python client against real Redis, gRPC and Celery processes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pydicom.examples
import pytest
from support.bad_requests import BAD_REQUESTS, bad_request
from support.checks import assert_same_morphs
from support.processes import free_port, wait_for
from support.simulation import edited, simulate, write_wfdb

import ekgmorph
from ekgmorph import errors


@pytest.fixture
def client(server):
    return server.client


def test_a_waiting_morph_is_the_librarys_and_leaves_nothing(server, client, model, beats):
    before = set(server.job_files())
    for count in (1, 100):
        assert_same_morphs(
            client.morph(beats[:count], "mi", "high"), model.morph(beats[:count], "mi", "high")
        )
    wait_for(lambda: set(server.job_files()) <= before)
    wait_for(
        lambda: all(
            server.redis.hget(key, "lane") == b"batch"
            for key in server.redis.keys("ekgmorph:job:" + "?" * 32)
        )
    )


def test_a_submitted_job_is_the_librarys_with_its_summary(client, model, beats):
    job = client.submit(beats, "age", by=-6, frames=5, direction="gradient")
    expected = model.morph(beats, "age", by=-6, frames=5, direction="gradient")
    morphs = client.job(job.id).result(timeout=120)
    assert_same_morphs(morphs, expected)
    assert morphs.devices == ("cpu",)
    assert job.status().counts == {"age": {k: n for k, n in expected.summary.statuses.items() if n}}

    frames = np.asarray(morphs.frames, np.float64)[morphs.status == "reached"]
    covariance = np.cov((frames[:, -1] - frames[:, 0]).reshape(len(frames), -1).T)
    summary = job.summary(components=3)
    np.testing.assert_allclose(
        summary.eigenvalues[:20], np.linalg.eigvalsh(covariance)[::-1][:20], rtol=1e-4
    )
    np.testing.assert_allclose(summary.components, morphs.summary.components[:3], atol=1e-5)
    np.testing.assert_allclose(job.summary(components=640).covariance(), covariance, atol=1e-8)
    with pytest.raises(errors.InputError, match="holds 3 of"):
        summary.covariance()


def test_more_beats_than_one_call_takes(client, mlp_bundle):
    model = ekgmorph.load_model(mlp_bundle)
    beats = model.sample(2500)
    morphs = client.morph(beats, "t_wave", by=0.05, model="three-leads")
    assert_same_morphs(morphs, model.morph(beats, "t_wave", by=0.05))
    np.testing.assert_allclose(
        client.predict(beats, model=model.digest)["wide"], model.predict(beats)["wide"], rtol=1e-3
    )


def test_other_specs_are_served_by_the_same_code(client, mlp_bundle, fast_rate_bundle):
    assert [served.name for served in client.models()][1:] == ["three-leads", "fast-rate"]
    recordings = [simulate(seed=n) for n in range(3)]
    for path in (mlp_bundle, fast_rate_bundle):
        model = ekgmorph.load_model(path)
        job = client.submit(recordings, "wide", "high", model=model.name)
        assert_same_morphs(job.result(60), model.morph(recordings, "wide", "high"))
        assert job.summary().mean.shape == model.spec.shape


def test_recordings_travel_as_samples_or_as_files(client, model, tmp_path):
    (tmp_path / "print.pdf").write_bytes(b"%PDF-1.7")
    good = [
        replace(simulate(), id="mine"),
        write_wfdb(tmp_path / "a", simulate(seed=1)),
        pydicom.examples.get_path("waveform"),
    ]
    bad = [
        edited(simulate(), lambda signal: signal[7].fill(0)),
        tmp_path / "absent.hea",
        tmp_path / "print.pdf",
    ]
    morphs = client.morph(good + bad, "age", by=5)
    assert_same_morphs(morphs, model.morph(good + bad, "age", by=5))
    assert morphs.status.tolist() == ["reached"] * 3 + ["failed"] * 3
    np.testing.assert_allclose(client.predict(good)["age"], model.predict(good)["age"], rtol=1e-5)
    with pytest.raises(errors.RecordingError, match="V2 is flat"):
        client.predict(good + bad)


def test_ids_flags_and_beat_numbers_travel(client, model):
    recording = replace(simulate(ectopic=[3.95]), id="=1+1")
    beats = model.beats(recording, every_beat=True)
    expected = model.morph(beats, "age", by=5)
    assert "atypical_beat" in expected.flags[4]
    assert_same_morphs(client.morph(beats, "age", by=5), expected)
    cut_there = client.morph(recording, "age", by=5, every_beat=True)
    assert [row._replace(input=0) for row in expected.rows] == list(cut_there.rows)


def test_concurrent_callers_each_get_their_own_answer(client, model, beats):
    def ask(index):
        return client.morph(beats[index], "age", by=3 + index % 2)

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(48)))
    for index, answer in enumerate(answers):
        assert_same_morphs(answer, model.morph(beats[index], "age", by=3 + index % 2))


@pytest.mark.parametrize("call", ["morph", "submit"])
@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_names_its_cause(client, call, cause):
    with pytest.raises(errors.InputError, match=cause):
        getattr(client, call)(**bad_request(cause))


def test_unknown_models_jobs_and_servers(client, beats):
    with pytest.raises(errors.NotFoundError, match="no model 'other'; this server has"):
        client.predict(beats[:1], model="other")
    for id_ in ("0" * 32, "../..", ""):
        with pytest.raises(errors.NotFoundError, match="no job"):
            client.job(id_).result()
    with (
        ekgmorph.connect(f"127.0.0.1:{free_port()}", retry_s=0.2) as absent,
        pytest.raises(errors.UnavailableError),
    ):
        absent.models()


def test_a_request_id_names_one_job_and_one_request(server, client, beats):
    job = client.submit(beats[:5], "age", by=1, request_id="order-17")
    assert client.submit(beats[:5], "age", by=1, request_id="order-17").id == job.id
    for other in ({"beats": beats[1:6], "by": 1}, {"beats": beats[:5], "by": 2}):
        with pytest.raises(errors.ConflictError, match="'order-17' was already used"):
            client.submit(outcome="age", request_id="order-17", **other)
    job.wait(60)
    job.delete()
    assert not (server.store / "jobs" / job.id).exists()
    assert not server.redis.keys(f"*{job.id}*")
    assert job.id not in [status.id for status in client.jobs()]
    assert client.submit(beats[:5], "age", by=2, request_id="order-17").id != job.id


def test_several_outcomes_and_a_cohort(client, model, beats):
    job = client.submit(beats[:200], ["age", "mi"], "p90", cohort="p0:p30")
    with pytest.raises(errors.InputError, match="several outcomes"):
        job.result()
    for name, scores in model.predict(beats[:200]).items():
        if name in ("age", "mi"):
            outcome = model.outcomes[name]
            inside = outcome.to_score(scores) < outcome.predictor.reference.percentiles[30]
            assert job.result(60, outcome=name).ids == [str(n) for n in np.flatnonzero(inside)]


@pytest.mark.parametrize("outcome", ["age", "bbb", "st_elevation", "mi"])
def test_fold_9s_second_decile_goes_to_high(client, model, fold9, outcome):
    scores = model.predict(fold9[0])[outcome]
    low, high = np.percentile(scores, [10, 20])
    decile = fold9[0][(scores >= low) & (scores < high)]
    morphs = client.submit(decile, outcome, "high").result(timeout=120)
    print(outcome, morphs)
    assert (morphs.status == "reached").mean() >= 0.95
    assert_same_morphs(morphs, model.morph(decile, outcome, "high"))
