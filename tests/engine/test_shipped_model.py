import numpy as np

from ekgmorph.evaluation.figures import standard_figures, take_readings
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


def test_its_accuracy_on_fold_9(model, fold9, real_data):
    beats, _ = fold9
    by_path = {
        str(real_data / "ptbxl" / row["recording"]): row for row in label_rows(real_data / "ptbxl")
    }
    rows = [by_path[id_] for id_ in beats.ids]
    labels = {name: np.array([row[name] for row in rows], float) for name in model.outcomes}
    patients = np.unique([row["patient"] for row in rows], return_inverse=True)[1]
    figures = standard_figures(
        model.networks, take_readings(model.networks, [beats.signal]), labels, patients
    )
    value = {(figure.subject, figure.measure): figure.estimate.value for figure in figures}
    assert value["age", "mean absolute error"] <= 7.9
    assert value["bbb", "AUC"] >= 0.975
    assert value["mi", "AUC"] >= 0.925
    assert value["st_elevation", "AUC"] >= 0.82
    assert value["reconstruction", "mean absolute error, uV"] <= 12
    assert min(value[name, "R2 after reconstruction"] for name in model.outcomes) >= 0.98
