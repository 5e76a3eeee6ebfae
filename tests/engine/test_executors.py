"""The paths that a GPU takes, as far as a CPU can take them."""

import numpy as np
import pytest
import torch
from support.checks import assert_same_morphs

import ekgmorph
from ekgmorph.api import model_of
from ekgmorph.model import devices
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks
from ekgmorph.model.runtime import OnnxExecutor
from ekgmorph.torch_runtime.executor import TorchExecutor

EXECUTORS = {
    "I/O binding": lambda: OnnxExecutor("cpu", keeps_state=True),
    "PyTorch": lambda: TorchExecutor("torch:cpu"),
    "PyTorch in float64": lambda: TorchExecutor("torch:cpu", torch.float64),
}


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("course", [{}, {"hold": "age"}, {"keep_leads": "V1"}])
def test_every_executor_gives_the_same_morphs(model, beats, executor, course):
    other = model_of(Networks(read_bundle(), EXECUTORS[executor]()))
    got, expected = (own.morph(beats[:11], "mi", "high", **course) for own in (other, model))
    assert_same_morphs(got, expected)


def test_a_fused_predictor_runs_in_pytorch_by_the_devices_name(mlp_bundle):
    other, usual = (ekgmorph.load_model(mlp_bundle, device) for device in ("torch:cpu", "cpu"))
    got, expected = (own.morph(usual.sample(20), "wide", "high") for own in (other, usual))
    assert_same_morphs(got, expected)
    assert got.devices == ("torch:cpu",)
    backwards = usual.sample(3)[::-1]
    np.testing.assert_allclose(
        other.reconstruct(backwards), usual.reconstruct(backwards), atol=1e-4
    )


def test_beats_go_to_the_device_once_for_each_halving_of_the_batch(beats):
    class Counting(OnnxExecutor):
        def put(self, array):
            sent.append(array.shape)
            return super().put(array)

    sent, networks = [], Networks(read_bundle(), Counting("cpu", keeps_state=True))
    probe = networks.probe(networks.manifest.outcomes["mi"].predictor.head, beats[:7])
    for count in range(7, 0, -1):
        probe(networks.sample_latents(count, 0), np.arange(count))
    assert [shape[0] for shape in sent if len(shape) == 3] == [8, 4, 2, 1]


def test_a_pytorch_step_reads_nothing_back_from_the_device(model):
    """A CUDA graph could not record that. The meta device holds no values, so a read fails."""
    graph = read_bundle().files["predictor_gradient.onnx"]
    shapes = {"beat": (4, *model.spec.shape), "weights": (4, len(model.outcomes))}
    feed = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    scores, gradient = TorchExecutor("torch:meta").open(graph).run(feed)
    assert (scores.shape, gradient.shape) == (shapes["weights"], shapes["beat"])


@pytest.mark.parametrize(("has_provider", "name"), [(True, "cuda:0"), (False, "torch:cuda:0")])
def test_a_gpu_goes_through_pytorch_only_if_onnx_runtime_cannot(monkeypatch, has_provider, name):
    monkeypatch.setattr(devices, "cuda_device_count", lambda: 1)
    monkeypatch.setattr(devices, "has_cuda_provider", lambda: has_provider)
    assert devices.resolve_device("auto") == name
