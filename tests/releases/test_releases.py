"""Bundles, results and jobs that earlier releases stored. Their folders are never edited."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.processes import Cluster

import ekgmorph

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.npz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    with np.load(request.param / "expected.npz") as expected:
        return request.param, dict(expected)


def test_the_first_release_is_among_them():
    assert "0.1.0" in [path.name for path in RELEASES]


def test_a_bundle_scores_as_it_did_and_morphs(release):
    folder, expected = release
    model = ekgmorph.load_model(folder / "bundle")
    for name, scores in model.predict(expected["beats"]).items():
        np.testing.assert_allclose(scores, expected[name], rtol=1e-3)
    assert set(model.morph(expected["beats"], "t_mv", by=0.05).status) == {"reached"}


def test_a_result_folder_opens_whole_and_reports(release, tmp_path):
    folder, expected = release
    morphs = ekgmorph.open_results(folder / "results")
    np.testing.assert_allclose(morphs.frames[:], expected["frames"], atol=1e-5)
    np.testing.assert_array_equal(morphs.scores, expected["scores"])
    np.testing.assert_allclose(
        ekgmorph.open_summary(folder / "results").std, expected["std"], atol=1e-6
    )
    copy = shutil.copytree(folder / "results", tmp_path / "results")
    assert "t_mv" in ekgmorph.write_report(copy).read_text()


def test_a_finished_job_is_fetched_and_a_waiting_one_runs(release, tmp_path):
    folder, expected = release
    with Cluster(tmp_path) as cluster:
        shutil.copytree(folder / "store", cluster.store)
        for words in json.loads((folder / "ledger.json").read_text()):
            cluster.redis.execute_command(*map(base64.b64decode, words))
        cluster.service()
        waiting, done = cluster.client.jobs()
        assert (waiting.state, done.state) == ("running", "done")
        frames = cluster.client.job(done.id).result(60).frames[:]
        np.testing.assert_allclose(frames, expected["frames"], atol=1e-4)
        cluster.worker()
        ends = cluster.client.job(waiting.id).result(60).scores[:, -1]
        np.testing.assert_allclose(ends, expected["scores"][:, -1], atol=0.005)
