"""A morph's frames: evenly spaced in score, on the straight lines between its steps."""

from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints

_NEWTON_STEPS = 3


class Point(NamedTuple):
    latent: Floats
    score: Floats
    gradient: Floats


class Paths(NamedTuple):
    """The first and last scores are the predictor's own. Those between come from the cubic that has
    the score and its slope at both ends of the step, and `doubt` is the size of its cubic term.
    """

    latents: Floats  # [n, frames, latents]
    scores: Floats  # [n, frames]
    doubt: Floats  # [n, frames]


class Track:
    """The points that a batch has visited. Frames are placed among them once, at the end."""

    def __init__(self, start: Point, targets: Floats, frames: int) -> None:
        self._sign = np.sign(targets - start.score)
        self._shares = np.linspace(0, 1, frames, dtype=np.float32)
        self._targets = targets
        self._rows: list[Ints] = [np.arange(len(targets))]
        self._points = [start]
        self._slopes = [np.zeros((2, len(targets)), np.float32)]

    def extend(self, rows: Ints, before: Point, after: Point) -> None:
        chord = after.latent - before.latent
        self._slopes.append(np.array([np.vecdot(chord, own.gradient) for own in (before, after)]))
        self._rows.append(rows)
        self._points.append(after)

    def paths(self) -> Paths:
        """Frames whose scores were never passed show where the morph stopped."""
        count, sizes = len(self._targets), list(map(len, self._rows))
        latent = np.concatenate([point.latent for point in self._points])
        score = np.concatenate([point.score for point in self._points])
        # Each morph's points in order, as indices into those. Its last one fills out its row.
        visits = np.zeros((count, len(sizes)), int)
        steps = np.repeat(np.arange(len(sizes)), sizes)
        visits[np.concatenate(self._rows), steps] = np.arange(len(score))
        np.maximum.accumulate(visits, axis=1, out=visits)

        start, sign = score[:count, None], self._sign[:, None]
        wanted = start + (self._targets[:, None] - start) * self._shares
        furthest = np.maximum.accumulate(score[visits] * sign, axis=1)
        step = (furthest[:, None] < (wanted * sign)[..., None]).sum(axis=2)
        step[:, 0], step[:, -1] = 0, len(sizes)
        every_row = np.arange(count)[:, None]
        before = visits[every_row, np.maximum(step - 1, 0)]
        after = visits[every_row, np.minimum(step, len(sizes) - 1)]

        within = np.nonzero(before != after)
        scores, shares, doubt = score[before], np.zeros_like(wanted), np.zeros_like(wanted)
        first, last = np.concatenate(self._slopes, axis=1)[:, after[within]]
        gain, left = score[after[within]] - scores[within], wanted[within] - scores[within]
        shares[within], gained, doubt[within] = _along_cubic(gain, first, last, left)
        scores[within] += gained

        from_here, latents = latent.take(before, axis=0), latent.take(after, axis=0)
        latents -= from_here
        latents *= shares[..., None]
        latents += from_here
        return Paths(latents, scores, doubt)


def _along_cubic(
    gain: Floats, first: Floats, last: Floats, wanted: Floats
) -> tuple[Floats, Floats, Floats]:
    """The share of a step that gains `wanted`, what it does gain, and the doubt about that."""
    cubic = first + last - 2 * gain
    square = gain - first - cubic

    def gained(share: Floats) -> Floats:
        return np.asarray(share * (first + share * (square + share * cubic)))

    share = wanted / gain
    for _ in range(_NEWTON_STEPS):
        slope = np.maximum((first + share * (2 * square + 3 * share * cubic)) / gain, 0.2)
        share = (share + (wanted - gained(share)) / gain / slope).clip(0, 1)
    return share, gained(share), np.abs(cubic) + 1e-30
