"""Checking a gradient against finite differences."""

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.model.manifest import Head
from ekgmorph.model.networks import Networks

_TOLERANCE = 0.02
_INPUTS = 6
# As shares of the input's size. Long steps cross a ReLU's kinks, and short ones drown in rounding.
_STEPS = (1e-2, 1e-3, 1e-4)


def check_gradient(networks: Networks, head: Head, inputs: Floats) -> float:
    """The median error, as a share of the gradient's length."""
    inputs = inputs[:_INPUTS]
    scores, gradient = networks.input_gradient(head, inputs)
    if not (np.isfinite(scores).all() and np.isfinite(gradient).all()):
        raise InputError("the predictor's score or gradient is not finite; check --unit and --std")
    if not gradient.any():
        raise InputError("the predictor's gradient is zero, so it cannot be morphed; check --unit")

    def length(values: Floats) -> Floats:
        return np.asarray(np.linalg.norm(values, axis=(1, 2), keepdims=True) + 1e-30)

    # Partly along the gradient, to test its size, and partly at random, to test what it leaves out.
    noise = np.random.default_rng(0).standard_normal(inputs.shape)
    heading = gradient / length(gradient) + noise / length(noise)
    errors = []
    for share in _STEPS:
        step = (share * length(inputs) * heading).astype(np.float32)
        ahead, behind = (
            networks.run(head.network, inputs + x)[:, head.index] for x in (step, -step)
        )
        missed = (ahead - behind) / 2 - (gradient * step).sum(axis=(1, 2))
        errors.append(
            np.median(np.abs(missed) / (share * length(inputs) * length(gradient)).ravel())
        )
    if not (error := float(min(errors))) <= _TOLERANCE:
        raise InputError(
            f"the predictor's gradient is {error:.0%} from its finite differences, so it cannot be "
            "trusted; check --unit and --std, and that the network has no rounding or random steps"
        )
    return error
