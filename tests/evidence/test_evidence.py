import csv

import numpy as np
import pytest
from support.checks import run_cli
from support.simulation import edited, simulate

import ekgmorph
from ekgmorph.errors import InputError
from ekgmorph.evidence.attribution import attribute
from ekgmorph.evidence.changes import Quantity, summarise


@pytest.fixture(scope="module")
def morphs(model):
    flat = edited(simulate(), lambda signal: signal[7].fill(0))
    return model.morph([*(simulate(seed=n) for n in range(5)), flat], "bbb", "high")


def test_attribution_adds_up_to_the_whole_change(model, morphs):
    evidence = model.explain(morphs)
    logits = model.outcomes["bbb"].to_score(morphs.scores[:, [0, -1]])
    for parts in (evidence.attribution, evidence.by_part):
        np.testing.assert_allclose(parts.sum(axis=(1, 2)), np.diff(logits)[:, 0], atol=1e-3)
    assert evidence.by_part[:5].sum(axis=(0, 1)).argmax() == 1  # the QRS
    for name, pair in evidence.scores.items():
        np.testing.assert_allclose(
            pair[:5, 1], model.predict(morphs.frames[:5, -1])[name], rtol=1e-3
        )
    assert (evidence.judged[:5, 1] > 20 * evidence.judged[:5, 0]).all()
    assert np.isnan(evidence.transfer[5])


def test_what_merely_came_along_gets_no_credit():
    def cube_of_one_value(change, _rows):
        gradient = np.zeros_like(change)
        gradient[:, 1, 2] = 3 * change[:, 1, 2] ** 2
        return change[:, 1, 2] ** 3, gradient

    frames = np.stack([np.zeros((1, 2, 4)), np.full((1, 2, 4), 2.0)], axis=1)
    expected = np.zeros((1, 2, 4))
    expected[0, 1, 2] = 8
    np.testing.assert_allclose(attribute(cube_of_one_value, frames, np.array([8.0])), expected)


def test_repeating_a_patient_does_not_narrow_the_interval(morphs):
    values = np.array([1.0, 2, 4, 5, 8, np.nan])
    once = summarise({"x": Quantity(values)}, morphs, None)["x"]
    assert once[:2] == (5, 5)
    assert once[-3:] == pytest.approx((4, 0.5995, 7.4005), abs=1e-3)  # Student's, by hand
    again = np.tile(np.arange(6), 10)
    tenfold = summarise({"x": Quantity(values[again])}, morphs[again], again)["x"]
    assert tenfold[:2] == (50, 5)
    assert tenfold[-3:] == pytest.approx(once[-3:])


def test_every_route_gives_the_same_evidence(model, morphs, server, tmp_path):
    expected = model.explain(morphs)
    remote = server.client.explain(morphs)
    for name, quantity in expected.quantities().items():
        np.testing.assert_allclose(remote.quantities()[name].change, quantity.change, atol=1e-3)
    assert not len(server.client.explain(morphs[:0]).transfer)

    morphs.save(tmp_path / "out")
    rows = list(csv.DictReader(run_cli("explain", tmp_path / "out").stdout.splitlines()))
    assert float(rows[0]["qrs_ms_after"]) == expected.measurements.qrs_ms[0, 1]
    assert (rows[5]["status"], rows[5]["transfer"]) == ("failed", "")
    (tmp_path / "patients.csv").write_text("ID;Patient\n0;a\n1;a\n2;b\n3;b\n4;c\n")
    flags = ["--summary", "--patients", tmp_path / "patients.csv", "--server", server.address]
    printed = csv.DictReader(run_cli("explain", tmp_path / "out", *flags).stdout.splitlines())
    row = next(row for row in printed if row["quantity"] == "used_QRS")
    wanted = expected.summary([*"aabbcd"])["used_QRS"]
    assert (int(row["patients"]), float(row["low"])) == (3, pytest.approx(wanted.low, rel=1e-3))


def test_another_model_may_not_explain_them(morphs, mlp_bundle):
    with pytest.raises(InputError, match="explain them with that one"):
        ekgmorph.load_model(mlp_bundle).explain(morphs)
