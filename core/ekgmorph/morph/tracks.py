"""A morph's frames: evenly spaced in score, on the straight lines between its steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.morph.polylines import Polylines

_NEWTON_STEPS = 3


class Paths(NamedTuple):
    """The first and last scores are the predictor's own. Those between come from the cubic that has
    the score and its slope at both ends of the step. `doubt` is the size of its cubic term, less
    for a frame near either end.
    """

    lines: Polylines
    scores: Floats  # [n, frames]
    doubt: Floats  # [n, frames]


class Track:
    """The points that a batch has visited. Frames are placed among them once, at the end."""

    def __init__(self, start: Floats, score: Floats, targets: Floats) -> None:
        self._targets, self._steps = targets, np.zeros(len(start), int)
        none = np.zeros_like(score)
        self._visits: list[Sequence[Any]] = [
            (np.arange(len(start)), self._steps.copy(), start, score, none, none)
        ]

    def extend(
        self, kept: Mask, rows: Ints, latent: Floats, score: Floats, slopes: tuple[Floats, Floats]
    ) -> None:
        """`slopes` are what the step would gain at the rates of its two ends."""
        self._steps[rows] += kept
        visit = rows, self._steps[rows], latent, score, *slopes
        self._visits.append(visit if kept.all() else [column[kept] for column in visit])

    def paths(self, frames: int) -> Paths:
        """Frames whose scores were never passed show where the morph stopped."""
        rows, steps, latent, score, first, last = map(
            np.concatenate, zip(*self._visits, strict=True)
        )
        count, longest = len(self._targets), self._steps.max() + 1
        # Each morph's points in order, as indices into those. Its last one fills out its row.
        visits = np.zeros((count, longest), int)
        visits[rows, steps] = np.arange(len(score))
        np.maximum.accumulate(visits, axis=1, out=visits)

        start = score[:count, None]
        sign = np.sign(span := self._targets[:, None] - start)
        wanted = start + span * (np.arange(frames, dtype=np.float32) / (frames - 1))
        furthest = np.maximum.accumulate(score[visits] * sign, axis=1)
        step = (furthest.T[..., None] < wanted * sign).sum(axis=0)
        step[:, 0], step[:, -1] = 0, longest
        ends = np.minimum([np.maximum(step - 1, 0), step], self._steps[:, None])
        before, after = visits.take(ends + longest * np.arange(count)[:, None])

        within = before != after
        scores, shares, doubt = score[before], np.zeros_like(wanted), np.zeros_like(wanted)
        so_far, reached = scores[within], after[within]
        shares[within], gained, doubt[within] = _along_cubic(
            score[reached] - so_far, first[reached], last[reached], wanted[within] - so_far
        )
        scores[within] = so_far + gained

        is_visited = np.arange(longest) <= self._steps[:, None]
        firsts = np.cumsum(self._steps + 1) - self._steps - 1
        places = (firsts[:, None] + ends[0]) + np.nan_to_num(shares).astype(np.float64)
        return Paths(Polylines(latent.take(visits[is_visited], axis=0), places), scores, doubt)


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
    return share, gained(share), np.abs(cubic) * 4 * share * (1 - share) + 1e-30
