"""A strip predictor for the engine's benchmark: the example's ResNet, trained briefly."""

import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from timing import public_data
from torch import Tensor, nn
from twins import OUTCOME, Twin, chapman, twin

import ekgmorph
from ekgmorph.leads import STANDARD_LEADS
from ekgmorph.model.bundle import make_bundle, read_bundle, write_bundle
from ekgmorph.morph.probes import strips_with_overlay
from ekgmorph_trainer.importing import import_predictor

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))
import strip_resnet


class _InMillivolts(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, strips: Tensor) -> Tensor:
        return self.network(1000 * strips.transpose(1, 2))


@cache
def strip_twin() -> Twin:
    ptbxl, base = public_data() / "ptbxl", twin("conv")
    network = strip_resnet.train(*strip_resnet.load(ptbxl, range(1, 9), 6000), epochs=4)
    network = _InMillivolts(network).eval().requires_grad_(False)
    others = {name: own for name, own in base.bundle.manifest.outcomes.items() if name != OUTCOME}
    manifest = msgspec.structs.replace(base.bundle.manifest, outcomes=others)
    with tempfile.TemporaryDirectory() as name:
        without, out = Path(name, "without"), Path(name, "out")
        write_bundle(make_bundle(manifest, base.bundle.graphs), without)
        layout = {"input": "strip", "rate": 100, "leads": STANDARD_LEADS, "unit": "mV"}
        data = str(ptbxl / "records100/0[5-9]000/*.hea")
        import_predictor(
            network, OUTCOME, out, model=without, data=data, output="logit", samples=1000, **layout
        )
        return replace(base, bundle=read_bundle(out), predictor=network)


def strip_inputs(count: int) -> tuple[ekgmorph.Beats, list[np.ndarray]]:
    """Ours, and the peer's, which is handed each strip's overlay ready-made as a matrix."""
    model = strip_twin().model(1)
    beats = model.beats(chapman())[:count]
    head = model.outcomes[OUTCOME].predictor.head
    strips, overlay = strips_with_overlay(model.networks, head, beats.strips)
    impulses = np.eye(model.spec.samples, dtype=np.float32)
    onto = [overlay(np.broadcast_to(one, beats.signal.shape))[:, 0] for one in impulses]
    return beats, [beats.signal, strips.copy(), np.stack(onto, axis=1)]
