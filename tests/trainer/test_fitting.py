"""The training loop on plain arrays, and the export of what it fits."""

import msgspec
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.errors import BundleError, InputError
from ekgmorph.model.networks import Networks
from ekgmorph_trainer import examples, loop
from ekgmorph_trainer.calibration import calibrate
from ekgmorph_trainer.config import FitConfig, OutcomeConfig, PredictorConfig, VaeConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import fit, to_bundle
from ekgmorph_trainer.tracing import checked

CPU = torch.device("cpu")


def quiet_feature_splits(shape, count=1500):
    """Six loud directions that predict nothing, and one quiet value that is the outcome."""
    rng = np.random.default_rng(0)
    size = int(np.prod(shape))
    inputs = rng.normal(size=(count, 6)) @ rng.normal(size=(6, size))
    inputs[:, 0] = rng.normal(0, 0.1, count)
    labels = np.stack([10 * inputs[:, 0], inputs[:, 0] > 0], axis=1).astype(np.float32)
    inputs = inputs.reshape(count, *shape).astype(np.float32)
    parts = np.split(np.arange(count), [count * 7 // 10, count * 8 // 10])
    return Splits(*(Examples.of_arrays(inputs[p], labels[p]) for p in parts), "quiet")


def config(beta=1000.0, epochs=4, **predictor):
    predictor = {
        "architecture": "mlp",
        "judge": False,
        "mlp_hidden": (16, 8),
        "epochs": epochs,
    } | predictor
    return FitConfig(
        outcomes={"level": OutcomeConfig("numeric"), "sign": OutcomeConfig("binary")},
        device="cpu",
        predictor=PredictorConfig(**predictor),
        vae=VaeConfig(
            latents=6, hidden=(16,), beta=beta, noise_sd=0.5, epochs=epochs, learning_rate=0.02
        ),
    )


def test_the_dr_vae_keeps_a_quiet_feature_that_the_vae_drops(tmp_path):
    splits = quiet_feature_splits((20,))
    inputs, _ = next(splits.calibration.in_order(300, CPU))

    def score_kept(beta):
        fitted = fit(splits, config(beta, epochs=20), tmp_path)
        score = fitted.predictors["predictor"].network
        before, after = score(inputs)[:, 0], score(fitted.decoder(fitted.encoder(inputs)))[:, 0]
        return 1 - float((after - before).square().mean() / before.var())

    assert score_kept(0.0) < 0.2
    assert score_kept(1000.0) > 0.9


@pytest.mark.parametrize(("architecture", "shape"), [("mlp", (2, 5, 4)), ("conv", (3, 91))])
def test_exported_gradients_match_autograd(tmp_path, architecture, shape):
    splits, settings = (
        quiet_feature_splits(shape, 300),
        config(epochs=2, architecture=architecture, conv_channels=8),
    )
    fitted = fit(splits, settings, tmp_path)
    bundle = to_bundle(fitted, splits, settings)
    networks = Networks(bundle)
    assert ("predictor_fused.onnx" in bundle.files) == (architecture == "mlp")

    inputs, _ = next(splits.validation.in_order(7, CPU))
    residual = inputs - fitted.decoder(fitted.encoder(inputs))
    latents = (fitted.encoder(inputs) + 0.3).requires_grad_()
    for index, outcome in enumerate(bundle.manifest.outcomes.values()):
        score = fitted.predictors["predictor"].network(residual + fitted.decoder(latents))[:, index]
        (expected,) = torch.autograd.grad(score.sum(), latents)
        head = outcome.predictor.head
        context = networks.context(head, residual.numpy())
        got = networks.probe(head, context)(latents.detach().numpy(), np.arange(7))
        np.testing.assert_allclose(got[0], score.detach(), atol=1e-4)
        np.testing.assert_allclose(got[1], expected, atol=1e-4 * float(expected.abs().max()))

    graph = onnx.load_from_string(bundle.files["encoder.onnx"])
    with pytest.raises(BundleError, match="differs from PyTorch"):
        checked("encoder", graph, lambda x: (1.01 * fitted.encoder(x),), {"beat": inputs})


def weights(fitted):
    networks = (fitted.encoder, fitted.decoder, fitted.predictors["predictor"].network)
    return torch.cat([p.flatten() for network in networks for p in network.parameters()])


def test_a_seeded_run_repeats_exactly_through_interruptions(tmp_path, monkeypatch):
    splits, settings = quiet_feature_splits((20,), 300), config(epochs=2, teachers=("mlp",))
    undisturbed = weights(fit(splits, settings, tmp_path / "a"))
    reseeded = weights(fit(splits, msgspec.structs.replace(settings, seed=1), tmp_path / "a"))
    assert not torch.equal(reseeded, undisturbed)

    steps, pace = [], loop._pace

    def interrupt_every_23_steps(step, total):
        steps.append(step)
        if len(steps) % 23 == 0:
            raise KeyboardInterrupt
        return pace(step, total)

    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(loop, "_pace", interrupt_every_23_steps)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            fit(splits, settings, tmp_path / "b")
    assert torch.equal(weights(fit(splits, settings, tmp_path / "b")), undisturbed)
    assert len(steps) == 3 * 2 * 16 + 4  # three stages of two epochs, and no step done twice


def test_an_outcome_with_one_class_is_refused_before_training(tmp_path):
    splits = quiet_feature_splits((20,), 300)
    splits.calibration.labels[:, 1] = 0
    with pytest.raises(InputError, match="'sign' has only the value 0 among the 60 calibration"):
        fit(splits, config(), tmp_path / "work")
    assert not (tmp_path / "work").exists()


@given(st.lists(st.integers(0, 40), min_size=1, max_size=6), st.integers(2, 9), st.integers(1, 50))
def test_streaming_gives_each_example_once_with_its_own_label(sizes, batch, buffer_rows):
    values = np.arange(2 * sum(sizes), dtype=np.float32)[:, None]
    shards = np.split(values, 2 * np.cumsum(sizes)[:-1])
    data = Examples(shards, [np.arange(0, len(shard), 2) for shard in shards], -values[::2], (1,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "BUFFER_BYTES", 4 * buffer_rows)
        batches = list(data.shuffled(batch, np.random.default_rng(0), CPU))
    assert [len(inputs) for inputs, _ in batches] == [batch] * (sum(sizes) // batch)
    assert all(torch.equal(inputs, -labels) for inputs, labels in batches)
    seen = [value for inputs, _ in batches for value in inputs.flatten().tolist()]
    assert len(set(seen)) == len(seen)


def test_calibration_recovers_a_known_line():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    events = (rng.random(20_000) < 1 / (1 + np.exp(1 - 2 * scores))).astype(float)
    events[:5000] = np.nan
    assert calibrate("binary", scores, events) == pytest.approx((2, -1), abs=0.08)
    assert calibrate(
        "numeric", scores, 15 * scores + 60 + rng.normal(size=20_000)
    ) == pytest.approx((15, 60), abs=0.05)
