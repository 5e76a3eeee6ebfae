"""The shipped model's weights as PyTorch networks, and bundles of them, so that both sides match.

The MLP is the shipped judge, and the convolutional network is the shipped predictor.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from timing import public_data
from torch import nn

import ekgmorph
from ekgmorph.api import model_of
from ekgmorph.arrays import Floats
from ekgmorph.model.bundle import Bundle, make_bundle, read_bundle
from ekgmorph.model.networks import load_networks
from ekgmorph_trainer.config import PredictorConfig, VaeConfig
from ekgmorph_trainer.export import export_fused
from ekgmorph_trainer.predictors import build_predictor, for_inference
from ekgmorph_trainer.vae import STATE_FILE
from ekgmorph_trainer.vae_start import start_vae

OUTCOME, TARGET = "mi", "p90"
# Most of the gap is the error of the peer's first-order steps.
MOST_APART = 0.12


@dataclass(frozen=True)
class Twin:
    bundle: Bundle
    encoder: nn.Module
    decoder: nn.Module
    predictor: nn.Module

    def model(self, threads: int) -> ekgmorph.Model:
        return model_of(load_networks(self.bundle, "cpu", threads))


@cache
def twin(architecture: str) -> Twin:
    shipped, role = read_bundle(), "judge" if architecture == "mlp" else "predictor"
    beats = torch.from_numpy(ekgmorph.load_model(device="cpu").sample(16))
    vae = start_vae(beats, beats.flatten(1)[:0], VaeConfig(), shipped.files[STATE_FILE])
    encoder, decoder = (
        _with_weights(network, shipped.files[f"{name}.onnx"])
        for name, network in (("encoder", vae.encoder()), ("decoder", vae.decoder()))
    )
    untrained = build_predictor(
        architecture, beats, len(shipped.manifest.outcomes), PredictorConfig()
    )
    predictor = _with_weights(for_inference(untrained), shipped.files[f"{role}.onnx"])
    if role == "predictor":
        return Twin(shipped, encoder, decoder, predictor)
    outcomes = {
        name: msgspec.structs.replace(own, predictor=own.judge, judge=None)
        for name, own in shipped.manifest.outcomes.items()
    }
    fused = export_fused(role, predictor, encoder, decoder, beats)
    manifest = msgspec.structs.replace(shipped.manifest, name="mlp", outcomes=outcomes)
    return Twin(make_bundle(manifest, shipped.graphs | fused), encoder, decoder, predictor)


def unseen_beats(count: int) -> Floats:
    """Chapman's, repeated as needed. With no EKGMORPH_TEST_DATA, beats sampled from the model."""
    model = ekgmorph.load_model(device="cpu")
    if "EKGMORPH_TEST_DATA" not in os.environ:
        return model.sample(count, seed=9)
    return np.resize(model.beats(chapman()).signal, (count, *model.spec.shape))


def chapman() -> list[Path]:
    return sorted((public_data() / "chapman").rglob("*.hea"))


def ends_apart(paths: Floats, others: Floats) -> float:
    """How far apart two sets of latent paths end, as a median share of the way travelled."""
    apart, travelled = np.linalg.norm(paths[:, -1] - [others[:, -1], paths[:, 0]], axis=2)
    return float(np.median(apart / np.maximum(travelled, 1e-6)))


def check_agreement(ours: Floats, theirs: Floats) -> None:
    if not (share := ends_apart(ours, theirs)) <= MOST_APART:
        raise SystemExit(f"the rivals disagree: their end points are {share:.1%} apart")


def _with_weights(network: nn.Module, graph: bytes) -> nn.Module:
    """The exporter keeps PyTorch's names."""
    stored = {
        x.name: numpy_helper.to_array(x) for x in onnx.load_from_string(graph).graph.initializer
    }
    network.load_state_dict(
        {name: torch.from_numpy(np.array(stored[name])) for name in network.state_dict()}
    )
    return network.eval().requires_grad_(False)
