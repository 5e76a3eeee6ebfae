"""Laying a beat's change onto a whole strip: the one rule for exports and for strip predictors.

It is linear, so its transpose carries a strip's gradient back to the beat.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import scipy.sparse

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.leads import lead_weights
from ekgmorph.spec import BeatSpec

_TAPER_S = 0.04
_LOBES = 6
# Of an RR interval too short for both beats, the earlier one gets at most this for its T wave.
_LARGEST_SHARE = 0.65


class Overlay:
    """For `n` strips of `leads`, `samples` and `rate_hz`, each with its own complexes.

    `complexes_s` is `[n, complexes]`, rising and then NaN. Only those marked `changed` take the
    change. It fades out at the beat's edges, and halfway to a neighbour that comes too soon.
    """

    def __init__(
        self,
        spec: BeatSpec,
        leads: Sequence[str],
        rate_hz: float,
        samples: int,
        complexes_s: Floats,
        changed: Mask,
    ) -> None:
        self._leads = lead_weights(spec.leads, leads)
        whole = _time_weights(spec, rate_hz, samples, complexes_s, changed)
        self._in_time = [whole[at : at + samples] for at in range(0, whole.shape[0], samples)]
        self._back_in_time = [weights.T for weights in self._in_time]
        self._shapes = spec.shape, (len(leads), samples)

    def __call__(self, change: Floats, rows: Ints | None = None) -> Floats:
        """`[n, *spec.shape]` to `[n, leads, samples]`, for the strips at `rows`, or all of them."""
        laid = np.empty((len(change), *self._shapes[1]), np.float32)
        first = 0
        # A strip's several changes go through one product.
        for row, repeats in groupby(range(len(change)) if rows is None else rows.tolist()):
            own = slice(first, first := first + len(list(repeats)))
            in_time = self._in_time[row] @ change[own].reshape(-1, change.shape[2]).T
            np.matmul(self._leads, in_time.T.reshape(*change[own].shape[:2], -1), out=laid[own])
        return laid

    def transposed(self, gradient: Floats, rows: Ints | None = None) -> Floats:
        """`[n, leads, samples]` to `[n, *spec.shape]`."""
        gathered = np.empty((len(gradient), *self._shapes[0]), np.float32)
        for at, row in enumerate(range(len(gradient)) if rows is None else rows):
            gathered[at] = (self._back_in_time[row] @ (gradient[at].T @ self._leads)).T
        return gathered


def _time_weights(
    spec: BeatSpec, rate_hz: float, samples: int, complexes_s: Floats, changed: Mask
) -> scipy.sparse.csr_array:
    """`[n * samples, spec.samples]`: one strip's weights after another's."""
    before_s, after_s = -spec.times_s[0], spec.times_s[-1]
    times = np.asarray(complexes_s, np.float64)
    gaps = np.diff(times, prepend=np.nan, append=np.nan)
    share = min(after_s / (before_s + after_s), _LARGEST_SHARE)
    # A neighbour's fade ends where ours starts, so an unchanged complex is never touched.
    starts = np.fmax(-before_s, -(1 - share) * gaps[:, :-1])
    ends = np.fmin(after_s, share * gaps[:, 1:])

    strip, number = np.nonzero(changed & (np.abs(times) < samples / rate_hz + before_s + after_s))
    centre, start, end = (x[strip, number][:, None] for x in (times, starts, ends))
    span = np.arange(np.ceil((before_s + after_s) * rate_hz) + 1)
    at = np.ceil((centre + start) * rate_hz) + span
    offset_s = at / rate_hz - centre
    inside_s = np.minimum(offset_s - start, end - offset_s)
    fade = np.sin(np.pi / 2 * (inside_s / _TAPER_S).clip(0, 1)) ** 2
    used = (fade > 0) & (at >= 0) & (at < samples)
    strip = np.broadcast_to(strip[:, None], at.shape)[used]

    # Lanczos interpolation, widened to a low-pass filter for a strip slower than the beat.
    stretch = max(1.0, spec.rate_hz / rate_hz)
    position = offset_s[used][:, None] * spec.rate_hz + spec.anchor
    reach = int(np.ceil(_LOBES * stretch))
    source = np.floor(position) + np.arange(1 - reach, reach + 1)
    distance = ((source - position) / stretch).astype(np.float32).clip(-_LOBES, _LOBES)
    kernel = np.sinc(distance) * np.sinc(distance / _LOBES)
    kernel *= (fade[used] / kernel.sum(axis=1))[:, None].astype(np.float32)

    rows = np.repeat(strip * samples + at[used].astype(int), 2 * reach)
    columns = source.clip(0, spec.samples - 1).astype(int)
    shape = len(times) * samples, spec.samples
    return scipy.sparse.csr_array((kernel.ravel(), (rows, columns.ravel())), shape)
