"""A morph's frames: evenly spaced in score, on the straight lines between its steps."""

from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints

_NEWTON_STEPS = 3


class Point(NamedTuple):
    latent: Floats
    score: Floats
    gradient: Floats


class Track:
    """`latents` is `[n, frames, latents]`, and `scores` and `doubt` are `[n, frames]`.

    The first and last scores are the predictor's own. Those between come from the cubic that has
    the score and its slope at both ends of the step, and `doubt` is the size of its cubic term.
    """

    def __init__(self, start: Floats, scores: Floats, targets: Floats, frames: int) -> None:
        self.latents = np.empty((len(start), frames, start.shape[1]), np.float32)
        self.latents[:, 0] = start
        shares = np.linspace(0, 1, frames, dtype=np.float32)
        self.scores = scores[:, None] + (targets - scores)[:, None] * shares
        self.doubt = np.zeros_like(self.scores)
        self._sign = np.sign(targets - scores)
        self._filled = np.ones(len(start), int)
        self._numbers = np.arange(frames)

    def extend(self, rows: Ints, before: Point, after: Point) -> None:
        """Fill in the frames whose scores a step has passed."""
        passed = (after.score[:, None] - self.scores[rows]) * self._sign[rows, None] >= 0
        passed &= self._numbers >= self._filled[rows, None]
        passed[:, -1] = False
        walker, frame = np.nonzero(passed)
        if not len(walker):
            return
        self._filled[rows] += passed.sum(axis=1)
        chord, gain = after.latent - before.latent, after.score - before.score
        first, last = np.vecdot(chord, before.gradient), np.vecdot(chord, after.gradient)
        row, gain, first, last = rows[walker], gain[walker], first[walker], last[walker]
        cubic = first + last - 2 * gain
        square, wanted = gain - first - cubic, self.scores[row, frame] - before.score[walker]

        def gained(share: Floats) -> Floats:
            return np.asarray(share * (first + share * (square + share * cubic)))

        share = wanted / gain
        for _ in range(_NEWTON_STEPS):
            slope = (first + share * (2 * square + 3 * share * cubic)) / gain
            share = (share + (wanted - gained(share)) / gain / slope.clip(min=0.2)).clip(0, 1)
        latents = chord[walker]
        latents *= share[:, None]
        latents += before.latent[walker]
        self.latents[row, frame] = latents
        self.scores[row, frame] = before.score[walker] + gained(share)
        self.doubt[row, frame] = np.abs(cubic) + 1e-30

    def end(self, rows: Ints, latents: Floats, scores: Floats) -> None:
        """The frames that are left all show where the morph stopped."""
        walker, frame = np.nonzero(self._numbers >= self._filled[rows, None])
        self.latents[rows[walker], frame] = latents[walker]
        self.scores[rows[walker], frame] = scores[walker]
