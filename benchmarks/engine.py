"""The engine beside batched PyTorch autograd, with the same networks, inputs and threads.

The beats are sampled from the shipped model, so no data are needed.
"""

import argparse
import json

import numpy as np
import torch
from autograd import Autograd
from timing import median_seconds
from twins import OUTCOME, twin

import ekgmorph


def compare(
    architecture: str, count: int, threads: int, rounds: int, *, quick: bool
) -> list[float]:
    """Beats a second for the engine and for the better PyTorch, and how far their ends are apart."""
    model, beats = (
        twin(architecture).model(threads),
        ekgmorph.load_model(device="cpu").sample(count, seed=1),
    )
    rivals = {"engine": lambda: model.morph(beats, OUTCOME, "p90")}
    for name in ["eager"] if quick else ["eager", "compiled"]:
        peer = Autograd(twin(architecture), compiled=name == "compiled")
        rivals[name] = lambda peer=peer: peer(torch.from_numpy(beats))
    seconds, results = median_seconds(rivals, rounds)

    ours, theirs = results["engine"], results["eager"][0].numpy()
    apart = np.linalg.norm(ours.latents[:, -1] - theirs[:, -1], axis=1)
    travelled = np.linalg.norm(ours.latents[:, -1] - ours.latents[:, 0], axis=1)
    difference = float(np.median(apart / np.maximum(travelled, 1e-6)))
    if difference > 0.08 or (ours.status == "reached").mean() < 0.97:
        raise SystemExit(f"the two disagree: {ours}, with end points {difference:.1%} apart")
    return [count / seconds.pop("engine"), count / min(seconds.values()), difference]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="1,024 beats only, and eager PyTorch")
    parser.add_argument("--json", action="store_true", help="end with the ratios at 1,024 beats")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    print("| Predictor | Beats | Engine, beats/s | PyTorch, beats/s | Ratio | End points apart |")
    print("|---|---|---|---|---|---|")
    ratios = {}
    for architecture in ("mlp", "conv"):
        for count in (1024,) if arguments.quick else (1, 1024):
            rounds = 25 if count == 1 else 7 if architecture == "mlp" else 2
            ours, theirs, apart = compare(
                architecture, count, arguments.threads, rounds, quick=arguments.quick
            )
            ratios[architecture] = round(ours / theirs, 2)
            print(
                f"| {architecture} | {count:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} | {apart:.1%} |"
            )
    if arguments.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
