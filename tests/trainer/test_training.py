"""`ekgmorph train` on simulated recordings, whose labels are facts about the waveform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checks import run_cli
from support.simulation import Heart, simulate, write_wfdb

import ekgmorph
from ekgmorph.beats.rows import Cutting
from ekgmorph.beats.sources import ReadOptions
from ekgmorph.errors import InputError
from ekgmorph_trainer.beat_cache import BeatCache
from ekgmorph_trainer.cohort import read_cohort, split_by_patient
from ekgmorph_trainer.config import DataConfig, read_config

CONFIG = '[data]\nlabels = "labels.csv"\n[outcomes.mace]\nkind = "binary"\n'


@pytest.fixture(params=["mlp_bundle", "fast_rate_bundle"])
def trained(request):
    return ekgmorph.load_model(request.getfixturevalue(request.param))


def test_the_spec_comes_from_the_bundle(mlp_bundle, fast_rate_bundle):
    three, fast = map(ekgmorph.load_model, (mlp_bundle, fast_rate_bundle))
    assert three.spec.leads == ("V1", "II", "V5")
    assert three.beats(simulate()).signal.shape == (1, 3, 80)
    assert fast.beats(simulate(rate=1000)).signal.shape == (1, 8, 375)
    assert three.outcomes["wide"].judge
    assert not fast.outcomes["wide"].judge


def test_it_learns_the_labels(trained):
    scores = trained.predict([simulate(Heart(1.0, t_mv=0.2)), simulate(Heart(1.8, t_mv=0.5))])
    assert scores["wide"][0] < 0.2 < 0.8 < scores["wide"][1]
    np.testing.assert_allclose(scores["t_wave"], [0.2, 0.5], atol=0.06)


def test_a_morph_moves_the_feature_that_the_label_measures(trained):
    morphs = trained.morph(simulate(Heart(t_mv=0.25)), "t_wave", by=0.2)
    taller, start = trained.beats([simulate(Heart(t_mv=t_mv)) for t_mv in (0.45, 0.25)]).signal
    t_wave = trained.spec.times_s > 0.15
    change, truth = ((end - start)[:, t_wave].ravel() for end in (morphs.frames[0, -1], taller))
    assert morphs.status[0] == "reached"
    assert np.corrcoef(change, truth)[0, 1] > 0.95
    assert change @ truth / (truth @ truth) == pytest.approx(1, abs=0.35)


def test_the_bundle_runs_in_plain_onnx_runtime_and_names_no_path(mlp_bundle, cohort):
    import onnxruntime

    model = ekgmorph.load_model(mlp_bundle)
    beats = model.sample(3)
    session = onnxruntime.InferenceSession(
        mlp_bundle / "predictor.onnx", providers=["CPUExecutionProvider"]
    )
    np.testing.assert_allclose(
        session.run(None, {"beat": beats})[0][:, 1], model.predict(beats)["t_wave"], rtol=1e-5
    )
    assert str(cohort) not in (mlp_bundle / "manifest.json").read_text()


def test_an_existing_bundle_is_not_replaced(mlp_bundle, cohort):
    assert "already exists" in run_cli("train", cohort / "three-leads.toml", status=1).stderr


def test_evaluate_prints_figures_for_the_columns_present(mlp_bundle, cohort):
    printed = run_cli(
        "evaluate", cohort / "labels.csv", "--recordings", cohort / "records", "--model", mlp_bundle
    ).stdout
    cells = next(
        [c.strip() for c in line.split("|")] for line in printed.splitlines() if "AUC" in line
    )
    assert (cells[1], cells[5]) == ("wide", "216")
    assert float(cells[3]) > 0.99


@given(st.lists(st.integers(0, 60), min_size=30, max_size=200), st.integers(0, 9))
def test_no_patient_is_in_two_parts_whatever_the_order_of_rows(numbers, seed):
    patients, blank = [str(n) for n in [*numbers, 61, 62, 63]], [""] * (len(numbers) + 3)
    parts = split_by_patient(patients, blank, DataConfig(""), seed)
    assert len(set(zip(patients, parts, strict=True))) == len(set(patients))
    assert set(parts) == {"train", "validation", "calibration"}
    assert (split_by_patient(patients[::-1], blank, DataConfig(""), seed)[::-1] == parts).all()


def test_a_stated_part_holds_for_the_whole_patient():
    assert (
        split_by_patient(list("aabcd"), ["", "Test", "", "", ""], DataConfig(""), 0)[:2].tolist()
        == ["test"] * 2
    )
    with pytest.raises(InputError, match="row 2 puts in test a patient"):
        split_by_patient(["a", "a"], ["train", "test"], DataConfig(""), 0)


def test_the_cache_is_reused_until_a_file_changes(tmp_path):
    header = write_wfdb(tmp_path / "a", simulate())
    cache = BeatCache(tmp_path / "cache", Cutting(ekgmorph.BeatSpec()), ReadOptions())
    paths = [str(tmp_path / "absent.hea"), str(header)]
    (first,) = cache.fill(paths)
    written = cache.beats_file(first.key).stat().st_mtime_ns
    assert (first.owners, list(first.errors)) == ([1], [0])
    assert cache.fill(paths) == [first]
    assert cache.beats_file(first.key).stat().st_mtime_ns == written
    header.with_suffix(".dat").write_bytes(header.with_suffix(".dat").read_bytes()[::-1] + b"00")
    assert cache.fill(paths)[0].key != first.key


@pytest.mark.parametrize(
    ("config", "labels", "cause"),
    [
        (CONFIG + "[vae]\nlatent = 3", "", "unknown field `latent`"),
        (CONFIG + "[vae]\nbeta = -1", "", r"\$\.vae\.beta"),
        (CONFIG + "[beat]\nanchor = 90", "", "anchor is 90"),
        (CONFIG.replace("mace", '"a/b"'), "", "name 'a/b'"),
        (CONFIG, "recording,patient\na,1", "mace"),
        (CONFIG, "recording,patient,mace\na,1,maybe", "neither yes nor no"),
        (CONFIG, "recording,patient,mace\na,,1", "row 1 of the label table has no patient"),
        (CONFIG, "recording,patient,mace\na,1,1\na,2,0", "lists 'a' twice"),
    ],
)
def test_mistakes_in_the_config_or_the_labels_are_named(tmp_path, config, labels, cause):
    (tmp_path / "config.toml").write_text(config)
    (tmp_path / "labels.csv").write_text(labels)
    with pytest.raises(InputError, match=cause):
        read_cohort(read_config(tmp_path / "config.toml"))
