import itertools
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checks import assert_same_morphs
from support.simulation import edited, simulate

import ekgmorph
from ekgmorph.errors import BundleError, ConflictError, InputError
from ekgmorph.morph.frames import Frames
from ekgmorph.morph.summary import SummaryBuilder
from ekgmorph.results.morphs import join_morphs


@pytest.fixture(scope="module")
def morphs(model, beats):
    return model.morph(beats[:40], "mi", "high", frames=5)


@given(st.lists(st.integers(0, 40), max_size=5), st.none() | st.integers(0, 60))
def test_parts_join_into_the_whole_whatever_size_was_expected(morphs, cuts, likely_rows):
    ends = [0, *sorted(cuts), 40]
    joined = join_morphs((morphs[a:b] for a, b in itertools.pairwise(ends)), likely_rows)
    assert list(joined.rows) == list(morphs.rows)
    for name in ("starts", "latents", "scores", "targets", "status"):
        np.testing.assert_array_equal(getattr(joined, name), getattr(morphs, name))


def random_frames(count, seed):
    """Morphs of 2 x 6 values, with a large common change to tempt cancellation."""
    rng = np.random.default_rng(seed)
    latents = rng.normal(size=(count, 2, 12)).astype(np.float32)
    latents[:, 1] += 1000
    starts = rng.normal(size=(count, 2, 6)).astype(np.float32)
    return starts, latents, lambda latent: [latent.reshape(-1, 2, 6)]


@given(st.integers(4, 90), st.lists(st.integers(0, 90), max_size=6), st.integers(0, 99))
def test_the_summary_is_numpy_cov_however_it_is_chunked(count, cuts, seed):
    starts, latents, decoder = random_frames(count, seed)
    status = np.where(np.arange(count) % 4 == 3, "stalled", "reached")
    builder = SummaryBuilder((2, 6))
    for part in np.split(np.arange(count), sorted(cuts)):
        builder.add(Frames(starts[part], latents[part], decoder), status[part])
    summary = builder.build()

    frames = np.asarray(Frames(starts, latents, decoder), np.float64)[status == "reached"]
    change = (frames[:, -1] - frames[:, 0]).reshape(len(frames), -1)
    assert summary.count == summary.statuses["reached"] == len(frames)
    assert summary.statuses["stalled"] == count // 4
    np.testing.assert_allclose(summary.mean.ravel(), change.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(summary.std.ravel(), change.std(axis=0, ddof=1), rtol=1e-9)
    np.testing.assert_allclose(summary.covariance(), np.cov(change.T), atol=1e-9)
    components = summary.components.reshape(-1, 12)
    np.testing.assert_allclose(components @ components.T, np.eye(len(components)), atol=1e-9)
    assert (components.max(axis=1) >= -components.min(axis=1)).all()
    assert (np.diff(summary.eigenvalues) <= 0).all()


def test_one_morph_has_a_mean_but_no_spread(morphs):
    one = morphs[np.flatnonzero(morphs.status == "reached")[0]]
    np.testing.assert_allclose(one.summary.mean, one.frames[0, -1] - one.frames[0, 0], atol=1e-6)
    assert np.isnan(one.summary.std).all()
    assert one.summary.components.shape == (0, 8, 80)


KEYS = [
    3,
    -1,
    np.s_[2:9:3],
    np.s_[:, -1],
    np.s_[4, 2, 1, 30:35],
    np.s_[[5, 1, 5]],
    np.s_[[5, 1], [0, 4]],
    np.s_[[5, 1], :, [0, 4]],
    np.s_[3, [1, 2]],
    np.s_[..., 7],
    np.s_[:, None, 1],
    np.arange(40) % 3 == 0,
    np.s_[5:5],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_frames_index_as_an_array_does(morphs, key):
    np.testing.assert_allclose(
        morphs.frames[key], np.asarray(morphs.frames)[key], atol=1e-5, strict=True
    )


def test_frames_compute_as_an_array_does(morphs):
    whole = np.asarray(morphs.frames)
    assert morphs.frames.max() == whole.max()
    np.testing.assert_array_equal(1000 * morphs.frames, 1000 * whole)
    np.testing.assert_array_equal(np.diff(morphs.frames, axis=1), np.diff(whole, axis=1))


def test_a_saved_folder_opens_elsewhere_as_the_same_morphs(model, tmp_path):
    flat = edited(simulate(), lambda signal: signal[7].fill(0))
    morphs = model.morph([simulate(seed=n) for n in range(4)] + [flat], "age", by=8)
    morphs.save(tmp_path / "here")
    opened = ekgmorph.open_results(shutil.move(tmp_path / "here", tmp_path / "there"))
    assert_same_morphs(opened, morphs)
    np.testing.assert_array_equal(opened.frames, morphs.frames)
    stored = ekgmorph.open_summary(tmp_path / "there")
    assert stored.statuses == morphs.summary.statuses
    np.testing.assert_allclose(stored.covariance(), morphs.summary.covariance(), atol=1e-8)


def test_a_folder_is_private_and_never_overwritten(morphs, tmp_path):
    morphs.save(tmp_path / "out")
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0
    with pytest.raises(ConflictError, match="never overwritten"):
        morphs.save(tmp_path / "out")
    with pytest.raises(ConflictError, match="holds other files"):
        morphs.save(tmp_path)


def test_wrong_names_damage_and_newer_formats_are_refused(morphs, tmp_path):
    morphs.save(tmp_path)
    with pytest.raises(InputError, match="no morphs for 'age'"):
        ekgmorph.open_results(tmp_path, "age")
    latents = tmp_path / "outcomes/mi/latents.npy"
    latents.write_bytes(latents.read_bytes()[:-8])
    with pytest.raises(BundleError, match="damaged"):
        ekgmorph.open_results(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(BundleError, match="upgrade ekgmorph"):
        ekgmorph.open_results(tmp_path)
