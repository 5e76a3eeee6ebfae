"""Small changes to a beat that leave its labels true."""

import torch
from torch import Tensor

from ekgmorph.spec import BeatSpec

# Standard deviations.
_OVERALL_GAIN = 0.06
_LEAD_GAIN = 0.045
_STRETCH = 0.015
_SHIFT_S = 0.004
_NOISE_MV = 0.003
_OFFSET_MV = 0.006

_MIXING = 0.3


def augment(beats: Tensor, spec: BeatSpec) -> Tensor:
    """Rescale, stretch, shift and add noise to `[n, leads, samples]`."""
    count, leads, samples = beats.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, device=beats.device)

    from_anchor = torch.arange(samples, device=beats.device) - spec.anchor
    source = from_anchor * (1 + _STRETCH * normal(1)) + _SHIFT_S * spec.rate_hz * normal(1)
    gain = torch.exp(_OVERALL_GAIN * normal(1, 1) + _LEAD_GAIN * normal(leads, 1))
    noise = _NOISE_MV * normal(leads, samples) + _OFFSET_MV * normal(leads, 1)
    return gain * _interpolate(beats, (source + spec.anchor).clamp(0, samples - 1)) + noise


def mix(beats: Tensor, labels: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Blend each beat and its labels with another's (mixup; Zhang et al., ICLR 2018).

    Besides resisting overfitting, this teaches the score to change evenly between patients, which
    is where morphs go. `known` weighs each label, and is 0 for a blank.
    """
    shares = mixing_shares(beats, _MIXING)
    weights = blend(known, shares)
    return blend(beats, shares), blend(labels * known, shares) / weights.clamp(min=1e-9), weights


def mixing_shares(beats: Tensor, evenness: float) -> Tensor:
    """`[n, 1]`. The lower `evenness` is, the more often a blend is nearly all one beat."""
    shares: Tensor = torch.distributions.Beta(evenness, evenness).sample((len(beats), 1))
    return shares.to(beats.device)


def blend(values: Tensor, shares: Tensor) -> Tensor:
    """Each row with the one before it."""
    return torch.lerp(values.roll(1, 0).flatten(1), values.flatten(1), shares).view_as(values)


def _interpolate(beats: Tensor, positions: Tensor) -> Tensor:
    """Catmull-Rom, since straight lines would blunt a QRS that spans only a few samples."""
    whole = positions.long()[:, None].expand_as(beats)
    t = (positions - positions.floor())[:, None]
    a, b, c, d = (beats.gather(2, (whole + k).clamp(0, beats.shape[2] - 1)) for k in (-1, 0, 1, 2))
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
