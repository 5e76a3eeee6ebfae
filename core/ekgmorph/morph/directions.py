"""Which way to move in the latent space, given the score's gradient."""

from ekgmorph.arrays import Floats

DIRECTIONS = ("population", "gradient")
DEFAULT_DIRECTION = "population"


def ascent(direction: str, gradient: Floats, latent_covariance: Floats) -> Floats:
    """`[n, latents]`, of any length.

    `gradient` is the paper's direction. `population` moves the way real patients differ.
    """
    return gradient @ latent_covariance if direction == "population" else gradient
