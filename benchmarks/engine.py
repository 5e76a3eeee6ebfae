"""The engine beside batched PyTorch autograd, with the same networks, inputs and threads."""

import argparse
import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from autograd import Autograd
from timing import median_seconds, print_header, print_row
from torch.utils.flop_counter import FlopCounterMode
from twins import OUTCOME, TARGET, Twin, ends_apart, twin, unseen_beats

from ekgmorph.api import model_of
from ekgmorph.beats.collection import BeatsLike
from ekgmorph.model.networks import Networks
from ekgmorph.torch_runtime.executor import TorchExecutor

SQUARE, FINE_STEPS, MOST_PATH_ERROR = 1024, 160, 0.05
ROUNDS = {"mlp": 9, "conv": 3, "strip": 2}
HEADER = ("Predictor", "Beats", "Engine, beats/s", "PyTorch, beats/s", "Ratio", "Path errors")


def operations(own: Twin, beats: BeatsLike) -> int:
    """In the products and convolutions of the graphs that the engine runs for these beats."""
    executor = TorchExecutor("torch:cpu")
    executor.keeps_state = False  # so that batches are not padded
    with FlopCounterMode(display=False) as counter:
        model_of(Networks(own.bundle, executor)).morph(beats, OUTCOME, TARGET)
    return counter.get_total_flops()


def compare(
    name: str, own: Twin, beats: BeatsLike, arrays: Sequence[np.ndarray], threads: int, quick: bool
) -> float:
    """Print a row, and give the ratio. `arrays` are the same inputs as the peer takes them."""
    model, count, square = own.model(threads), len(beats), torch.rand(SQUARE, SQUARE)
    rivals = {"engine": partial(model.morph, beats, OUTCOME, TARGET)}
    rivals["product"] = partial(np.matmul, square.numpy(), square.numpy())
    for kind in ["eager"] if quick else ["eager", "compiled"]:
        if kind == "compiled":
            torch.compiler.reset()  # so that it specialises on this batch's size
        peer = Autograd(own, compiled=kind == "compiled")
        rivals[kind] = partial(peer, *map(torch.from_numpy, arrays))
    rounds = 25 if count == 1 else ROUNDS[name] // (2 if quick else 1)
    seconds, results = median_seconds(rivals, rounds)

    some = [torch.from_numpy(array[:48]) for array in arrays]
    fine = Autograd(own, steps=FINE_STEPS)(*some)[0].numpy()
    paths = results["engine"].latents, results["eager"][0].numpy()
    errors = [ends_apart(fine, found[: len(fine)]) for found in paths]
    if count > 1 and errors[0] > MOST_PATH_ERROR:
        raise SystemExit(f"the engine ends {errors[0]:.1%} from a finely integrated path")
    if (results["engine"].status == "reached").mean() < 0.95:
        raise SystemExit(f"too few reached their target: {results['engine']}")
    ours, product = seconds.pop("engine"), 2 * SQUARE**3 / seconds.pop("product")
    theirs, best = min((spent, kind) for kind, spent in seconds.items())
    rates = f"{count / ours:,.0f}", f"{count / theirs:,.0f} ({best})", f"{theirs / ours:.1f}"
    share = (
        [] if quick else [f"{operations(own, beats) / ours / product:.0%} of {product / 1e9:.0f}"]
    )
    print_row(name, f"{count:,}", *rates, "{:.1%} and {:.1%}".format(*errors), *share)
    return round(theirs / ours, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="1,024 beats only, and eager PyTorch")
    parser.add_argument("--json", action="store_true", help="end with the ratios at 1,024 beats")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    run = partial(compare, threads=arguments.threads, quick=arguments.quick)

    print_header(*HEADER, *["Share of the matrix-product rate, GFLOP/s"] * (not arguments.quick))
    ratios, beats = {}, unseen_beats(1024)
    for name in ("mlp", "conv"):
        for some in [beats] if arguments.quick else [beats[:1], beats]:
            ratios[name] = run(name, twin(name), some, [some])
    if not arguments.quick:
        from strips import strip_inputs, strip_twin

        for count in (1, 200):
            run("strip", strip_twin(), *strip_inputs(count))
    if arguments.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
