import gzip
import json

import numpy as np
from support.checks import run_cli

from ekgmorph_trainer.experiments import ekg, mnist
from ekgmorph_trainer.experiments.setting import Run


def test_the_synthetic_experiment_reproduces(tmp_path):
    printed = run_cli("reproduce", "synthetic", "--out", tmp_path).stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["vae"]["score_r2"] < 0.1
    assert results["drvae"]["score_r2"] > 0.99
    assert results["drvae"]["x_rmse"] <= 1.15 * results["vae"]["x_rmse"]
    assert "not reproduced" not in printed
    assert (tmp_path / "synthetic.png").exists()


def test_a_short_mnist_run_recovers_the_cross(real_data, tmp_path, monkeypatch):
    for part, count in (("train", 4000), ("t10k", 500)):
        name = f"{part}-images-idx3-ubyte.gz"
        with gzip.open(real_data / "mnist" / name) as whole:
            (tmp_path / name).write_bytes(gzip.compress(whole.read(16 + 784 * count), 1))
    monkeypatch.setattr(mnist, "_BETAS", (0.0, 0.0025, 0.005))
    mnist.reproduce(Run(tmp_path / "out", tmp_path, epochs=15))
    spreads = json.loads((tmp_path / "out/results.json").read_text())["cross_std"]
    assert spreads["beta 0"] < 0.2 * spreads["population"] < 0.25 * spreads["beta 0.0025"]


def test_a_short_ekg_run_writes_every_table_and_figure(real_data, tmp_path, monkeypatch):
    rows = ekg.label_rows(real_data / "ptbxl")
    monkeypatch.setattr(
        ekg,
        "label_rows",
        lambda _: [r for n, r in enumerate(rows) if r["st_elevation"] or n % 12 == 0],
    )
    for module in (ekg, ekg.ekg_write_up):
        monkeypatch.setattr(module, "BETAS", (0, 5))
    text = ekg.reproduce(Run(tmp_path, real_data / "ptbxl", seeds=1, epochs=3))
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert [(run["beta"], run["to"]) for run in runs] == [
        (0, "high"),
        (0, "low"),
        (5, "high"),
        (5, "low"),
    ]
    assert runs[2]["R2 after reconstruction"] > runs[0]["R2 after reconstruction"]
    assert np.all([run["total variance"] > 0 for run in runs])
    assert "More dimensions of variation" in text
    assert len(list(tmp_path.glob("figure-*.png"))) == 3
