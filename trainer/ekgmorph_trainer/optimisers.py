"""AdamW, and for convolution kernels Muon (Jordan et al., 2024), which needs half the epochs.

PyTorch's own Muon takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
# Five rounds of this odd polynomial bring every singular value near 1.
_ROUNDS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315
# AdamW moves a weight by about this share of the rate.
_ADAM_STEP = 0.2
_KERNEL_PACE = 4


class Optimiser:
    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._kernels = [own for own in module.parameters() if own.ndim > 2]
        self._momenta = [torch.zeros_like(own) for own in self._kernels]
        others = [own for own in module.parameters() if own.ndim <= 2]
        self._adam = torch.optim.AdamW(others, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            update = _orthogonal(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
            kernel.mul_(1 - _KERNEL_PACE * rate * self._weight_decay)
            length = _KERNEL_PACE * rate * _ADAM_STEP * max(update.shape) ** 0.5
            kernel.sub_(update.reshape(kernel.shape), alpha=length)

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)


def _orthogonal(matrix: Tensor) -> Tensor:
    """About the nearest matrix with orthonormal rows or columns, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        higher = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, higher, matrix, beta=_LINEAR)
    return matrix
