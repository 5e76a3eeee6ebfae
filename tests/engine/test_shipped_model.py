import numpy as np
import pytest

from ekgmorph.beats.rows import BeatRows
from ekgmorph.evaluation.figures import standard_figures, take_readings
from ekgmorph.evaluation.morphing import Trial
from ekgmorph.model.bundle import SHIPPED
from ekgmorph_trainer.ptbxl_labels import label_rows, reports_st_elevation


def test_it_is_small_and_names_no_machine(model):
    files = [path.read_bytes() for path in SHIPPED.iterdir()]
    assert sum(map(len, files)) <= 10_000_000
    assert not any(
        b"site-packages" in content or b".py" + b'", line' in content for content in files
    )
    assert list(model.outcomes) == ["age", "bbb", "st_elevation", "mi"]


def test_reports_are_read_for_st_elevation_in_three_languages():
    for report in (
        "st- hebung v2",
        "ST segments are slightly elevated",
        "med st-höjning",
        "st-t (hebung)",
    ):
        assert reports_st_elevation(report)
    for report in (
        "t überhöht in v2",
        "st-senkung",
        "no st elevation",
        "keine st-hebung",
        "first elevation",
    ):
        assert not reports_st_elevation(report)


@pytest.fixture(scope="module")
def labels(model, fold9, real_data):
    """Each outcome's labels, and the patients."""
    beats, _ = fold9
    by_path = {
        str(real_data / "ptbxl" / row["recording"]): row for row in label_rows(real_data / "ptbxl")
    }
    rows = [by_path[id_] for id_ in beats.ids]
    labels = {name: np.array([row[name] for row in rows], float) for name in model.outcomes}
    return labels, np.unique([row["patient"] for row in rows], return_inverse=True)[1]


def test_its_accuracy_on_fold_9(model, fold9, labels):
    beats, _ = fold9
    figures = standard_figures(
        model.networks, take_readings(model.networks, [(beats.signal, beats.strips)]), *labels
    )
    value = {(figure.subject, figure.measure): figure.estimate.value for figure in figures}
    assert value["age", "mean absolute error"] <= 7.9
    assert value["bbb", "AUC"] >= 0.975
    assert value["mi", "AUC"] >= 0.925
    assert value["st_elevation", "AUC"] >= 0.82
    assert value["reconstruction", "mean absolute error, uV"] <= 12
    assert min(value[name, "R2 after reconstruction"] for name in model.outcomes) >= 0.98


def test_its_morphs_on_fold_9(model, fold9, labels):
    beats, _ = fold9
    trial = Trial(model.networks, BeatRows(beats.rows, beats.signal, beats.strips), *labels)
    verdicts = {v[:2]: v for v in trial.verdicts(["population"], with_controls=False)}
    assert len(verdicts) == 8
    for verdict in verdicts.values():
        assert verdict.reached >= 0.97
        assert verdict.transfer >= 0.8
        assert verdict.told_from_real <= 0.8
        assert verdict.held_drift < 0.01
    assert verdicts["bbb", "high"].qrs_wider >= 0.95
    assert verdicts["bbb", "high"].qrs_change_ms >= 35
    assert verdicts["st_elevation", "high"].st_up_50_uv >= 0.9
