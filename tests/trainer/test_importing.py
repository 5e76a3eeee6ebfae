import csv
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support.checks import assert_same_morphs, run_cli
from support.networks import Inception, Transformer, Weighted, save
from support.simulation import simulate
from torch import nn

import ekgmorph
from ekgmorph.errors import InputError
from ekgmorph.leads import STANDARD_LEADS
from ekgmorph_trainer.importing import import_predictor

OLD_EXPORTER = {
    "dynamo": False,
    "opset_version": 14,
    "input_names": ["x"],
    "dynamic_axes": {"x": [0]},
}


@pytest.mark.parametrize("kind", [Inception, Transformer])
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("a.onnx", {}),
        ("a.onnx", {"batch": 1}),
        ("a.onnx", OLD_EXPORTER),
        ("a.pt2", {}),
        ("a.pt2", {"batch": 3}),
    ],
)
def test_scores_and_gradients_are_pytorchs_own(tmp_path, beats, kind, file, options):
    torch.manual_seed(0)
    network, index = kind(8).eval(), 2 if kind is Inception else 0
    path = save(network, tmp_path / file, (8, 80), **options)
    imported = import_predictor(path, "x", tmp_path / "out", output="probability", index=index)
    assert imported.gradient_error < 0.005
    inputs = torch.from_numpy(
        beats[:7] + np.random.default_rng(0).normal(0, 0.01, (7, 8, 80)).astype("f")
    )
    logits = network(inputs.requires_grad_()).reshape(7, -1)[:, index].logit()
    (expected,) = torch.autograd.grad(logits.sum(), inputs)
    for device in ("cpu", "torch:cpu"):
        model = ekgmorph.load_model(tmp_path / "out", device)
        head = model.outcomes["x"].predictor.head
        scores, gradient = model.networks.input_gradient(head, inputs.detach().numpy())
        np.testing.assert_allclose(scores, logits.detach(), atol=1e-4)
        np.testing.assert_allclose(gradient, expected, atol=1e-3 * float(expected.abs().max()))


def test_a_beat_predictor_in_its_own_layout_moves_what_it_measures(tmp_path, beats):
    """It reads aVF's T wave at 250 Hz, from samples-first microvolts less 100, over 50."""
    weights = np.zeros((150, 2))
    weights[50 + 65, 1] = 1
    path = save(Weighted(weights), tmp_path / "t.onnx", (150, 2))
    (tmp_path / "t.toml").write_text(
        'rate = 250\nleads = ["V1", "avf"]\nunit = "uV"\nanchor = 50\nmean = [0, 100]\n'
    )
    flags = ["--name", "t", "--output", "value", "--std", "50", "--config", tmp_path / "t.toml"]
    assert (
        "not high, low"
        in run_cli("models", "import", path, *flags, "--out", tmp_path / "out").stdout
    )

    model = ekgmorph.load_model(tmp_path / "out")
    morphs = model.morph(beats[:5], "t", by=2, hold="age")
    in_avf = model.spec.with_all_leads(morphs.frames[:, [0, -1]])[..., 5, 32 + 26]
    np.testing.assert_allclose(morphs.scores[:, 0], (1000 * in_avf[:, 0] - 100) / 50, atol=0.02)
    np.testing.assert_allclose(np.diff(in_avf), 0.1, atol=0.002)
    for target in ("high", "p80"):
        with pytest.raises(InputError, match="import it again with --data"):
            model.morph(beats[:1], "t", target)


@pytest.mark.parametrize("ending", ["sigmoid", "softmax", "class-logits"])
def test_a_saturated_probability_still_morphs(tmp_path, beats, ending):
    weights = np.zeros((8, 80))
    weights[6, 58] = 40
    classes = nn.Linear(1, 2)
    classes.weight.data, classes.bias.data = torch.tensor([[0.0], [1]]), torch.tensor([0.0, 12])
    then = {"sigmoid": nn.Sigmoid(), "softmax": nn.Softmax(1), "class-logits": nn.Identity()}[
        ending
    ]
    network = Weighted(weights, nn.Sequential(classes, then))
    output = "class-logits" if ending == "class-logits" else "probability"
    import_predictor(network, "sure", tmp_path, output=output, index=1)
    sure = beats[beats[:, 6, 58] > 0.3][:3]
    morphs = ekgmorph.load_model(tmp_path).morph(sure, "sure", 0.999)
    assert (1 - morphs.scores[:, 0] < 1e-10).all()  # 1 exactly, in float32
    assert set(morphs.status) == {"reached"}
    np.testing.assert_allclose(morphs.frames[:, -1, 6, 58], (np.log(999) - 12) / 40, atol=0.003)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({"output": None}, "say what the predictor gives"),
        ({"input": "strip", "rate": 500}, "needs --leads, --unit"),
        ({"leads": "I,II,V1"}, "doesn't fit a beat of 3 leads"),
        ({"mean": "1,2,3"}, "one for each of the 8 leads"),
        ({"output": "probability"}, "not between 0 and 1"),
        ({"index": 1}, "gives 1 values"),
        ({"colour": "red"}, "unknown field `colour`"),
        ({"name": "AGE"}, "already has the outcome"),
    ],
)
def test_a_wrong_description_is_named(tmp_path, summing, description, cause):
    with pytest.raises(InputError, match=cause):
        import_predictor(
            summing, out=tmp_path / "out", **{"name": "x", "output": "value"} | description
        )
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    return save(Weighted(np.ones((8, 80))), tmp_path_factory.mktemp("summing") / "a.onnx", (8, 80))


class Toucher:
    """Unpickling this makes a file, which shows that code ran."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("where", ["examples", "weights", "expression", "guard", "checkpoint"])
def test_a_program_runs_no_code_of_its_own(tmp_path, where):
    mark, good = (
        tmp_path / "ran",
        save(nn.Sequential(nn.Flatten(), nn.Linear(640, 1)), tmp_path / "a.pt2", (8, 80)),
    )
    torch.save(Toucher(mark), pickled := io.BytesIO())
    code = f"open({str(mark)!r}, 'w').close()"
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "b.pt2", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if {"examples": "sample_inputs", "weights": "weight_0"}.get(where, "?") in name:
                content = pickled.getvalue()
            elif where == "weights":
                content = content.replace(b'"use_pickle": false', b'"use_pickle": true', 1)
            elif where == "expression":
                content = content.replace(b'"expr_str": "', f'"expr_str": "{code} or '.encode())
            elif where == "guard" and name.endswith("model.json"):
                content = json.dumps(json.loads(content) | {"guards_code": [f"not {code}"]})
            target.writestr(name, content)
    if where == "checkpoint":
        (tmp_path / "b.pt2").write_bytes(pickled.getvalue())
    if where == "guard":
        import_predictor(tmp_path / "b.pt2", "x", tmp_path / "out", output="value")
    else:
        with pytest.raises(InputError, match=r"could run code|is a checkpoint"):
            import_predictor(tmp_path / "b.pt2", "x", tmp_path / "out", output="value")
    assert not mark.exists()


@pytest.fixture(scope="module")
def strip_bundle(tmp_path_factory, cohort):
    """Its outcome `level` is the mean of V5 over the first 4 s, at 125 Hz."""
    folder, weights = tmp_path_factory.mktemp("strip"), np.zeros((12, 500))
    weights[10] = 1 / 500
    description = {
        "input": "strip",
        "rate": 125,
        "leads": STANDARD_LEADS,
        "unit": "uV",
        "samples": 500,
    }
    import_predictor(
        Weighted(weights), "level", folder, output="value", data=cohort / "records", **description
    )
    return folder


def test_a_strip_outcome_works_by_every_route(strip_bundle, server, tmp_path, cohort):
    model = ekgmorph.load_model(strip_bundle)
    recordings = [simulate(ectopic=[1.95], seed=n) for n in range(3)]
    short = simulate(seconds=3)
    options = {"by": 10, "hold": "age"}
    morphs = model.morph([*recordings, short], "level", **options)
    assert morphs.status.tolist() == ["reached"] * 3 + ["failed"]
    assert "first 4 s" in morphs.reasons[3]
    strip = model.overlay(morphs, 0, recordings[0]).strip
    assert 1000 * strip.signal[10, :2000].mean() == pytest.approx(morphs.scores[0, -1], abs=0.05)
    by_lead = model.explain(morphs).by_part[0].sum(axis=1)
    np.testing.assert_allclose(by_lead, np.eye(8)[6] * 10, atol=0.05)
    held = model.explain(model.morph(recordings, "age", by=10, hold="level")).scores["level"]
    np.testing.assert_allclose(held[:, 0], held[:, 1], atol=0.2)
    with pytest.raises(InputError, match="scored on a whole strip"):
        model.morph(morphs.starts[:1], "level", by=1)
    assert "level" not in model.predict(morphs.starts[:1])

    run_cli("models", "add", strip_bundle, env=server.environment)
    try:
        client, remote = server.client, options | {"model": model.name}
        assert_same_morphs(client.morph([*recordings, short], "level", **remote), morphs)
        assert_same_morphs(
            client.submit(model.beats(recordings), "level", **remote).result(60), morphs[:3]
        )
        np.testing.assert_allclose(
            client.explain(morphs).by_part[0].sum(axis=1), by_lead, atol=1e-3
        )
        flags = ["--outcome", "level,bbb", "--to", "high", "--from", "p0:p50", "--out", tmp_path]
        run_cli(
            "morph",
            cohort / "records/site0/r000*",
            *flags,
            "--server",
            server.address,
            "--model",
            model.name,
        )
    finally:
        run_cli("models", "rollback", model.name, env=server.environment)
    assert set(ekgmorph.open_results(tmp_path, "level").status) == {"reached"}
    assert "What moved the score, in" in ekgmorph.write_report(tmp_path, model=model).read_text()


def test_the_example_network_gives_our_scores_on_the_exported_strips(real_data, server, tmp_path):
    script = Path(__file__).parents[2] / "examples/strip_resnet.py"
    training = [real_data / "ptbxl", tmp_path / "a.onnx", "--records", "2500", "--epochs", "3"]
    subprocess.run([sys.executable, script, *training], check=True, capture_output=True)
    records = real_data / "ptbxl/records100/21000"
    flags = ["--input", "strip", "--rate", 100, "--leads", ",".join(STANDARD_LEADS), "--unit", "uV"]
    flags += ["--output", "probability", "--name", "theirs", "--data", records]
    run_cli("models", "import", tmp_path / "a.onnx", *flags, "--out", tmp_path / "bundle")
    run_cli("models", "add", tmp_path / "bundle", env=server.environment)
    where, some = ["--server", server.address], records / "210[0-3]*"
    try:
        flags = ["--outcome", "theirs", "--to", "p80", "--model", "ptbxl-theirs", *where]
        run_cli("morph", some, *flags, "--out", tmp_path / "results")
    finally:
        run_cli("models", "rollback", "ptbxl-theirs", env=server.environment)
    run_cli("export", tmp_path / "results", some, "--out", tmp_path / "strips", *where)

    rows = list(csv.DictReader((tmp_path / "strips/index.csv").read_text().splitlines()))
    assert np.mean([row["status"] == "reached" for row in rows]) >= 0.95
    strips = np.array(
        [1000 * ekgmorph.read(tmp_path / "strips" / row["file"]).signal.T for row in rows]
    )
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx", providers=["CPUExecutionProvider"])
    for column in ("frame_score", "strip_score"):
        reported = [float(row[column]) for row in rows]
        np.testing.assert_allclose(
            session.run(None, {"strip": strips})[0][:, 0], reported, atol=1e-3
        )
