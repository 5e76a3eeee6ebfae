"""Check every device here against float64, and time its morphs and its training.

It needs no data, Redis, gRPC or file reader, so it runs wherever the engine and the trainer import:

    PYTHONPATH=core:trainer python benchmarks/devices.py
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from autograd import Autograd
from timing import median_seconds, print_header, print_row
from twins import OUTCOME, TARGET, check_agreement, twin

from ekgmorph.arrays import Floats
from ekgmorph.model.cuda import cuda_device_count
from ekgmorph.model.devices import open_executor
from ekgmorph.model.networks import Networks, disagreement
from ekgmorph.model.runtime import has_cuda_provider
from ekgmorph.morph.engine import morph_arrays
from ekgmorph.morph.request import MorphRequest
from ekgmorph.torch_runtime.executor import TorchExecutor
from ekgmorph_trainer.config import FitConfig, OutcomeConfig, PredictorConfig, VaeConfig
from ekgmorph_trainer.examples import Examples, Splits
from ekgmorph_trainer.fitting import fit

MOST_ERROR = 1e-3
EPOCHS = 2


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(cuda_device_count())]
    by_torch = ["cpu", *gpus * torch.cuda.is_available()]
    return ["cpu", *gpus * has_cuda_provider(), *(f"torch:{name}" for name in by_torch)]


def card(device: str) -> str:
    has_name = "cuda" in device and torch.cuda.is_available()
    return f"{device} ({torch.cuda.get_device_name(int(device[-1]))})" if has_name else device


def morphing(architecture: str, device: str, beats: Floats) -> None:
    own, request = twin(architecture), MorphRequest(outcome=OUTCOME, to=TARGET)
    networks = Networks(own.bundle, open_executor(device))
    error = disagreement(networks, Networks(own.bundle, TorchExecutor("torch:cpu", torch.float64)))
    if not error <= MOST_ERROR:
        raise SystemExit(f"{device} differs from float64 by {error:.1e}")
    hardware = device.removeprefix("torch:")
    peer = Autograd(own).to(hardware)
    rivals = {
        "engine": lambda: morph_arrays(networks, beats, request).lines.latents(),
        "peer": lambda: peer(torch.from_numpy(beats).to(hardware))[0].cpu().numpy(),
    }
    seconds, paths = median_seconds(rivals, 3)
    peer.cpu()
    check_agreement(*paths.values())
    ours, theirs = (len(beats) / spent for spent in seconds.values())
    rates = f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"
    print_row(card(device), architecture, f"{len(beats):,}", f"{error:.0e}", *rates)


def training(device: str, beats: Floats) -> None:
    labels = twin("conv").predictor(torch.from_numpy(beats))[:, :1].numpy()
    parts = [Examples.of_arrays(beats[own], labels[own]) for own in np.s_[512:, :256, 256:512]]
    stages = {
        "predictor": PredictorConfig(epochs=EPOCHS, judge=False),
        "vae": VaeConfig(epochs=EPOCHS),
    }
    config = FitConfig(outcomes={"age": OutcomeConfig("numeric")}, device=device, **stages)

    def run() -> float:
        with tempfile.TemporaryDirectory() as work:
            return fit(Splits(*parts, ""), config, Path(work)).attempts[-1].score_kept

    seconds, kept = median_seconds({device: run}, 1)
    print_row(card(device), f"{len(beats):,}", f"{seconds[device]:.1f}", f"{kept[device]:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu-beats", type=int, default=16_384)
    gpu_beats, shipped = parser.parse_args().gpu_beats, Networks(twin("conv").bundle)
    torch.set_num_threads(1)

    def sample(count: int) -> Floats:
        return shipped.decode(shipped.sample_latents(count, seed=9))

    print_header("Device", "Predictor", "Beats", "Error", "Engine, beats/s", "PyTorch", "Ratio")
    for device in available():
        for architecture in ("mlp", "conv"):
            morphing(architecture, device, sample(gpu_beats if "cuda" in device else 256))
    print_header("Device", "Beats", f"{EPOCHS} epochs of each stage, s", "Score kept, R2")
    for device in available():
        if device.startswith("torch:"):
            training(device.removeprefix("torch:"), sample(4096))


if __name__ == "__main__":
    main()
