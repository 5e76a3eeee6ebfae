"""The engine beside morphers that take one beat at a time: LatentCF, and a fixed-step loop.

They follow other paths by design, so what is compared is beats brought to the target a second.
"""

from functools import partial

import numpy as np
import torch
from autograd import Autograd
from cfts.cf_latent_cf.latent_cf import latent_cf_generate
from timing import median_seconds, print_header, print_row
from torch import Tensor, nn
from twins import OUTCOME, TARGET, twin, unseen_beats

PEERS_BEATS, MOST_STEPS, STEP = 48, 3000, 0.01


class _TwoClasses(nn.Module):
    """Below the target, and above it."""

    def __init__(self, peer: Autograd) -> None:
        super().__init__()
        self.peer = peer

    def forward(self, beats: Tensor) -> Tensor:
        past = self.peer.predictor(beats)[:, self.peer.index] - self.peer.target
        return torch.stack([-past, past], dim=1).sigmoid()


class _FromThePatient(nn.Module):
    def __init__(self, peer: Autograd, beat: Tensor) -> None:
        super().__init__()
        self.peer, self.latent = peer, peer.encoder(beat[None])
        self.residual = beat - peer.decoder(self.latent)[0]

    def encode(self, _flat: Tensor) -> Tensor:
        return self.latent[0]

    def decode(self, latent: Tensor) -> Tensor:
        return (self.residual + self.peer.decoder(latent[None])).flatten()


def latent_cf(peer: Autograd, beat: np.ndarray) -> bool:
    """With no pull toward the start, which would hold back a beat whose probability is low."""
    autoencoder = _FromThePatient(peer, torch.from_numpy(beat))
    settings = {"max_iter": MOST_STEPS, "lambda_dist": 0, "autoencoder": autoencoder}
    _, classes = latent_cf_generate(beat, _TwoClasses(peer), 1, **settings)
    return classes is not None and bool(np.ravel(classes)[1] >= 0.5)


def fixed_steps(peer: Autograd, beat: np.ndarray) -> bool:
    start = _FromThePatient(peer, torch.from_numpy(beat))
    latent = start.latent
    for _ in range(MOST_STEPS):
        score = peer.score(latent.requires_grad_(), start.residual)
        if score >= peer.target:
            return True
        latent = (latent + STEP * torch.autograd.grad(score, latent)[0]).detach()
    return False


def main() -> None:
    torch.set_num_threads(1)
    print_header("Predictor", "Morpher", "Beats", "Reached", "Beats/s", "Engine's ratio")
    for name in ("mlp", "conv"):
        model, peer, beats = twin(name).model(1), Autograd(twin(name)), unseen_beats(2048)
        scores = peer.predictor(torch.from_numpy(beats))[:, peer.index].numpy()
        beats = beats[scores < peer.target][:1024]  # the peers only go up

        def engine(model=model, beats=beats) -> np.ndarray:
            return model.morph(beats, OUTCOME, TARGET, direction="gradient").status == "reached"

        rivals = {"engine": engine}
        for title, morph in {"LatentCF": latent_cf, "fixed steps": fixed_steps}.items():
            each = partial(morph, peer)
            rivals[title] = lambda each=each, some=beats[:PEERS_BEATS]: list(map(each, some))
        seconds, reached = median_seconds(rivals, 3)
        rates = {title: np.sum(reached[title]) / spent for title, spent in seconds.items()}
        for title, rate in rates.items():
            done = len(reached[title]), f"{np.mean(reached[title]):.0%}"
            print_row(name, title, *done, f"{rate:,.1f}", f"{rates['engine'] / rate:.0f}")


if __name__ == "__main__":
    main()
