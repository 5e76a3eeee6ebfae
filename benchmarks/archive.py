"""`ekgmorph morph`, from files to a result folder, beside a script of wfdb, NeuroKit2 and PyTorch.

Both use every core. The command is timed whole, start-up and all; the script without its imports.
Their beats are cut differently, so only the counts of morphs that reach the target are compared.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.signal
import torch
from autograd import Autograd
from reading import with_neurokit
from timing import median_seconds, print_header, print_row, public_data
from twins import OUTCOME, TARGET, chapman, twin

import ekgmorph
from ekgmorph.parallel import usable_cores


def peers_beat(spec: ekgmorph.BeatSpec, header: Path) -> np.ndarray | None:
    try:
        beat = np.nan_to_num(with_neurokit(header, spec.leads))
    except Exception:
        return None
    return scipy.signal.resample(beat, spec.samples, axis=1).astype(np.float32)


def script(headers: list[Path], folder: Path) -> int:
    peer, out = Autograd(twin("conv")), Path(tempfile.mkdtemp(dir=folder))
    with multiprocessing.get_context("fork").Pool(usable_cores()) as pool:
        cut = pool.map(partial(peers_beat, twin("conv").bundle.spec), headers)
    beats = torch.from_numpy(np.stack([beat for beat in cut if beat is not None]))
    latents, scores = map(torch.cat, zip(*map(peer, beats.split(256)), strict=True))
    changes = (peer.decoder(latents[:, -1]) - peer.decoder(latents[:, 0])).flatten(1).double()
    _, spectrum, axes = torch.linalg.svd(changes - changes.mean(dim=0), full_matrices=False)
    summary = {"mean": changes.mean(dim=0), "spectrum": spectrum, "components": axes[:32]}
    np.savez(out / "morphs.npz", beats=beats, latents=latents, scores=scores, **summary)
    return int(((scores[:, -1] - peer.target).abs() <= 0.01 * peer.reference.std).sum())


def command(headers: list[Path], folder: Path) -> int:
    out, listed = tempfile.mkdtemp(dir=folder), folder / "list.txt"
    listed.write_text("\n".join(map(str, headers)))
    flags = ["--list", str(listed), "--outcome", OUTCOME, "--to", TARGET, "--out", out]
    subprocess.run(
        [sys.executable, "-m", "ekgmorph", "morph", *flags], capture_output=True, check=True
    )
    return ekgmorph.open_summary(out).count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=2000, help="in the large archive")
    large = parser.parse_args().records
    torch.set_num_threads(usable_cores())
    ptbxl = sorted((public_data() / "ptbxl/records100").rglob("*.hea"))[-large:]
    print_header("Archive", "Records", "ekgmorph, s", "Script, s", "Ratio", "Reached, each")
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        script(ptbxl[:4], Path(folder))
        for name, headers in {"Chapman, 500 Hz": chapman(), "PTB-XL, 100 Hz": ptbxl}.items():
            rivals = {
                run.__name__: partial(run, headers, Path(folder)) for run in (command, script)
            }
            seconds, reached = median_seconds(rivals, 1, warm_up=False)
            ours, theirs = seconds.values()
            times = f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"
            print_row(name, f"{len(headers):,}", *times, " and ".join(map(str, reached.values())))


if __name__ == "__main__":
    main()
