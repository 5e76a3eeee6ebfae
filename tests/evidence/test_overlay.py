import csv
from dataclasses import replace

import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from support.checks import run_cli
from support.simulation import Heart, simulate, write_wfdb

import ekgmorph
from ekgmorph import BeatSpec
from ekgmorph.errors import ConflictError, InputError
from ekgmorph.leads import STANDARD_LEADS
from ekgmorph.morph.overlay import Overlay

SPEC = BeatSpec()
GAPS = st.lists(st.floats(0.25, 1.5), min_size=1, max_size=8)


def overlay(times, changed=True, rate=500, spec=SPEC):
    times = np.array([times], float)
    return Overlay(
        spec, STANDARD_LEADS, rate, 6 * rate, times, np.broadcast_to(changed, times.shape)
    )


@given(GAPS, st.sampled_from([60, 100, 257, 500]))
def test_beats_never_add_up_and_the_edges_are_smooth(gaps, rate):
    laid = overlay(np.cumsum(gaps), rate=rate)(np.ones((1, 8, 80), np.float32))[0, 0]
    assert laid.min() >= -1e-6
    assert laid.max() == pytest.approx(1, abs=1e-5)
    assert np.abs(np.diff(laid)).max() < 40 / rate


@given(GAPS)
def test_the_transpose_is_the_gradient(gaps):
    rng, lay = np.random.default_rng(0), overlay(np.cumsum(gaps))
    change, gradient = rng.normal(size=(1, 8, 80)), rng.normal(size=(1, 12, 3000))
    assert (lay(change) * gradient).sum() == pytest.approx(
        (change * lay.transposed(gradient)).sum()
    )


def test_the_change_lands_on_each_qrs_to_a_fraction_of_a_sample():
    heart, times = Heart(1.5), [1.0033, 2.5071]
    laid = overlay(times)(heart.beat(SPEC.times_s)[None])[0]
    expected = sum(heart.beat(np.arange(3000) / 500 - at) for at in times)
    np.testing.assert_allclose(laid, SPEC.with_all_leads(expected), atol=0.01)


def test_a_three_lead_model_keeps_einthovens_law():
    laid = overlay([2], spec=BeatSpec(("V1", "II", "V5")))(np.ones((1, 3, 80), np.float32))[
        0, :, 1000
    ]
    np.testing.assert_allclose(laid, [0, 1, 1, -0.5, -0.5, 1, 1, 0, 0, 0, 1, 0], atol=1e-6)


@pytest.fixture(scope="module")
def recording():
    return simulate(times=[0.6, 1.5, 2.4, 4.2, 5.1, 6.0, 6.9, 7.8, 8.7, 9.8], ectopic=[2.95])


def test_a_strip_changes_in_every_beat_but_the_ectopic_one(model, recording):
    morphs = model.morph(recording, "bbb", "high")
    made = model.overlay(morphs, 0, recording)
    assert (made.strip.leads, made.strip.rate_hz, made.beat.signal.shape) == (
        STANDARD_LEADS,
        500,
        (12, 400),
    )
    moved = np.abs(made.strip.signal - recording.signal).max(axis=0)
    assert not moved[round(2.76 * 500) : round(3.6 * 500)].any()
    assert min(moved[round(500 * at)] for at in (0.6, 2.4, 4.2, 9.8)) > 0.1
    # Cutting again centres the wider QRS afresh, by a fraction of a sample.
    missed, change = morphs.frames[0, -1] - [model.beats(made.strip).signal[0], morphs.starts[0]]
    assert np.linalg.norm(missed) < 0.2 * np.linalg.norm(change)
    np.testing.assert_allclose(
        made.beat.signal[[0, 1, 6], ::5], morphs.frames[0, -1, :3], atol=0.08
    )
    assert made.scores["bbb"] == pytest.approx(morphs.scores[0, -1], abs=0.1)
    assert np.array_equal(
        model.overlay(morphs, 0, recording, frame=0).strip.signal, recording.signal
    )


def test_another_patients_recording_is_refused(model, recording):
    with pytest.raises(InputError, match="not the recording"):
        model.overlay(model.morph(recording, "age", by=5), 0, simulate(Heart(1.2)))


@pytest.mark.parametrize("suffix", [".hea", ".csv"])
def test_an_export_reads_back_and_says_that_it_is_synthetic(model, recording, tmp_path, suffix):
    made = model.overlay(model.morph(replace(recording, id="Quill"), "age", by=9), 0, recording)
    made.save(path := tmp_path / f"a{suffix}")
    np.testing.assert_allclose(ekgmorph.read(path).signal, made.strip.signal, atol=2e-4)
    assert ekgmorph.read(tmp_path / f"a-beat{suffix}").signal.shape == (12, 400)
    assert "synthetic" in path.read_text().lower()
    assert "Quill" not in path.read_text()
    with pytest.raises(ConflictError, match="already exists"):
        made.save(path)


def test_export_finds_each_recordings_own_morph(model, tmp_path, server):
    for number in range(3):
        write_wfdb(tmp_path / f"in/ward/=r{number}", simulate(Heart(1 + number / 10)))
    model.morph(tmp_path / "in", "age", by=9).save(tmp_path / "results")
    flags = ["--out", tmp_path / "out", "--server", server.address]
    said = run_cli("export", tmp_path / "results", tmp_path / "in/ward/=r[12].hea", *flags).stdout
    assert "nothing above 50 Hz" in said
    rows = list(csv.DictReader((tmp_path / "out/index.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == ["ward/=r1.hea", "ward/=r2.hea"]
    for row in rows:
        path = tmp_path / "out" / row["file"]
        assert model.predict(path)["age"][0] == pytest.approx(float(row["strip_score"]), abs=0.05)
        assert not wfdb.check_record(path.with_suffix(""))
