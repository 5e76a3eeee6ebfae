"""Where a `Vae` starts: at the exact optimum of its linear path, or at a bundle's weights.

With the predictors taken as linear, the DR-VAE's loss is that of probabilistic PCA in a metric
that also weighs their gradients. Starting there takes a small fraction of a random start's steps.
"""

import io

import numpy as np
import torch
from torch import Tensor, nn

from ekgmorph_trainer.config import VaeConfig
from ekgmorph_trainer.vae import Vae

_AXES_PER_LATENT = 3
_MOST_WATCHED_AXES = 32
_LEAST_WATCHED_SHARE = 1e-4
# Of the noise's variance, so that an idle latent can still come to life.
_LEAST_SIGNAL = 0.05


def start_vae(sample: Tensor, penalty: Tensor, settings: VaeConfig, saved: bytes | None) -> Vae:
    """An error `e` in an array costs about `|penalty @ e|^2 / 2` in the predictors' term.

    The axes along which it does are added to the principal ones, however little they vary.
    """
    rows, shape, noise = sample.flatten(1), tuple(sample.shape[1:]), settings.noise_sd**2
    centred = rows - (mean := rows.mean(dim=0))
    covariance, penalty = (centred.T @ centred).double() / len(rows), penalty.double()

    def whitened(axes: Tensor) -> Tensor:
        return (
            axes / (((axes @ covariance) * axes).sum(dim=1, keepdim=True) + noise).sqrt()
        ).float()

    if saved:
        with np.load(io.BytesIO(saved)) as arrays:
            state = {name: torch.from_numpy(arrays[name]).float() for name in arrays}
        known = torch.linalg.qr(state["analysis"].T.double()).Q.T
        return _restored(shape, _with_axes(state, whitened(_watched(known, penalty))), settings)

    latents = min(settings.latents, len(mean))
    axes = torch.linalg.eigh(covariance).eigenvectors.T.flip(0)[: _AXES_PER_LATENT * latents]
    axes = torch.cat([axes, _watched(axes, penalty)])
    vae = Vae(shape, whitened(axes), latents, settings.hidden, settings.noise_sd)
    vae.mean = mean
    along = penalty @ axes.T
    _solve_linear_path(
        vae, axes @ covariance @ axes.T, torch.eye(len(axes)) / noise + along.T @ along
    )
    return vae


@torch.no_grad()
def _solve_linear_path(vae: Vae, covariance: Tensor, metric: Tensor) -> None:
    """Both matrices are along the axes, before whitening."""
    root, gains = torch.linalg.cholesky(metric), vae.analysis.double().norm(dim=1)
    variances, vectors = torch.linalg.eigh(root.T @ covariance @ root)
    signal = (variances.flip(0)[: vae.latents] - 1).clamp(min=_LEAST_SIGNAL)
    loadings = vectors.flip(1)[:, : vae.latents] * signal.sqrt()
    for layer in (vae.to_posterior, vae.to_coefficients):
        layer.weight.zero_()
        layer.bias.zero_()
    vae.to_coefficients.weight[:, : vae.latents] = gains[:, None] * torch.linalg.solve(
        root.T, loadings
    )
    vae.to_posterior.weight[: vae.latents, : len(gains)] = (
        root @ loadings / (signal + 1)
    ).T / gains
    vae.log_variance_at_start = -signal.log1p().float()


def _watched(known: Tensor, penalty: Tensor) -> Tensor:
    """More axes, at right angles to the orthonormal rows of `known`."""
    gradients = nn.functional.normalize(penalty)
    outside = gradients - gradients @ known.T @ known
    energies, axes = torch.linalg.eigh(outside.T @ outside)
    wanted: Tensor = axes.T[energies > _LEAST_WATCHED_SHARE * max(1, len(gradients))]
    return wanted[-_MOST_WATCHED_AXES:]


def _with_axes(state: dict[str, Tensor], axes: Tensor) -> dict[str, Tensor]:
    """The new coefficients start with no effect."""
    known, grown = len(state["analysis"]), {"analysis": torch.cat([state["analysis"], axes])}
    readers = {"encoder_features.mlp.0.weight", "to_posterior.weight"} & set(state)
    for name in (*readers, "to_coefficients.weight", "to_coefficients.bias"):
        dimension = int(name in readers)
        before, after = state[name].tensor_split([known], dimension)
        shape = [len(axes) if i == dimension else size for i, size in enumerate(before.shape)]
        grown[name] = torch.cat([before, torch.zeros(shape), after], dimension)
    return state | grown


def _restored(shape: tuple[int, ...], state: dict[str, Tensor], settings: VaeConfig) -> Vae:
    hidden = [len(x) for name, x in state.items() if name.startswith("decoder_f") and x.ndim == 1]
    latents = len(state["log_variance_at_start"])
    vae = Vae(shape, state["analysis"], latents, hidden, settings.noise_sd)
    vae.load_state_dict(state)
    return vae
