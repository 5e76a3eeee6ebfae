import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ekgmorph_trainer.optimisers import Optimiser


@given(st.integers(2, 12), st.integers(2, 12), st.booleans())
def test_a_kernel_steps_as_in_pytorchs_muon(outputs, inputs, channels_last):
    torch.manual_seed(outputs * inputs)
    layer = nn.Conv2d(inputs, outputs, (1, 3))
    if channels_last:
        layer.to(memory_format=torch.channels_last)
    start = layer.weight.detach().flatten(1).clone()
    matrix = nn.Parameter(start.clone())
    ours = Optimiser(layer, weight_decay=0.1)
    theirs = torch.optim.Muon([matrix], 0.04, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        layer.weight.grad = torch.randn_like(layer.weight)
        matrix.grad = layer.weight.grad.flatten(1).clone()
        ours.step(0.01)
        theirs.step()
    # Theirs works in bfloat16.
    assert (layer.weight.flatten(1) - matrix).norm() < 0.1 * (matrix - start).norm()
