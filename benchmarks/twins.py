"""The shipped model's weights as PyTorch networks, and bundles of them, so that both sides match.

The MLP is the shipped judge, and the convolutional network is the shipped predictor.
"""

from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

import ekgmorph
from ekgmorph.api import model_of
from ekgmorph.model.bundle import Bundle, make_bundle, read_bundle
from ekgmorph.model.networks import load_networks
from ekgmorph_trainer.config import PredictorConfig, VaeConfig
from ekgmorph_trainer.export import export_fused
from ekgmorph_trainer.predictors import build_predictor, for_inference
from ekgmorph_trainer.vae import STATE_FILE
from ekgmorph_trainer.vae_start import start_vae

OUTCOME = "mi"


@dataclass(frozen=True)
class Twin:
    bundle: Bundle
    encoder: nn.Module
    decoder: nn.Module
    predictor: nn.Module

    def model(self, threads: int, device: str = "cpu") -> ekgmorph.Model:
        return model_of(load_networks(self.bundle, device, threads))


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


def _with_weights(network: nn.Module, graph: bytes) -> nn.Module:
    """The exporter keeps PyTorch's names."""
    stored = {
        x.name: numpy_helper.to_array(x) for x in onnx.load_from_string(graph).graph.initializer
    }
    network.load_state_dict(
        {name: torch.from_numpy(np.array(stored[name])) for name in network.state_dict()}
    )
    return network.eval().requires_grad_(False)
