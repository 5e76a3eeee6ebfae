"""Whether a model's morphs can be believed, in each direction and beside two controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats, Ints, Mask
from ekgmorph.beats.measurements import measure
from ekgmorph.beats.rows import BeatRows
from ekgmorph.evaluation import controls, realism
from ekgmorph.evidence.evidence import transfer
from ekgmorph.model.networks import Networks
from ekgmorph.morph.probes import scores_after
from ekgmorph.morph.request import MorphRequest
from ekgmorph.results.morphs import morph_rows

WIDE_QRS_MS = 120
_MOST_MORPHS = 256
_MOST_HELD = 64
_CONTIGUOUS_LEADS = (
    *(("I", "aVL"), ("II", "aVF"), ("III", "aVF"), ("II", "III")),
    *((f"V{n}", f"V{n + 1}") for n in range(1, 6)),
)


class Verdict(NamedTuple):
    """Shares are of all the morphs. NaN marks what doesn't apply or could not be measured."""

    outcome: str
    to: str
    method: str
    morphs: int
    reached: float
    transfer: float  # median
    told_from_real: float  # accuracy
    compared: int  # as many morphs as real beats
    held_drift: float  # the largest, in standard deviations
    qrs_wider: float
    qrs_change_ms: float  # median
    qrs_ends_wide: float
    st_up_50_uv: float
    st_up_100_uv: float


@dataclass(frozen=True, eq=False)
class Trial:
    """Real beats, with their labels (NaN for a blank) and their patients."""

    networks: Networks
    beats: BeatRows
    labels: Mapping[str, Floats]
    patients: Ints

    def verdicts(self, directions: Sequence[str], *, with_controls: bool) -> Iterator[Verdict]:
        """From the second decile to "high", and from the positives to "low"."""
        for name, outcome in self.networks.manifest.outcomes.items():
            for to in ("high", "low") if outcome.predictor.reference.count else ():
                if len(rows := self._cohort(name, to)):
                    yield from self._compare(name, to, rows, directions, with_controls)

    @cached_property
    def _scores(self) -> dict[str, Floats]:
        outcomes = self.networks.manifest.outcomes
        heads = [outcome.predictor.head for outcome in outcomes.values()]
        scores = self.networks.score(self.beats.signal, heads, self.beats.strips)
        return dict(zip(outcomes, scores.T, strict=True))

    @cached_property
    def _axes(self) -> Floats:
        return realism.principal_axes(self.beats.signal)

    def _cohort(self, name: str, to: str) -> Ints:
        outcome, scores = self.networks.manifest.outcomes[name], self._scores[name]
        reference = outcome.predictor.reference
        if to == "high":
            chosen = (scores >= reference.percentiles[10]) & (scores < reference.percentiles[20])
        elif outcome.kind == "binary" and name in self.labels:
            chosen = (self.labels[name] == 1) & (scores > reference.low)
        else:
            chosen = scores >= reference.high
        return np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:_MOST_MORPHS]

    def _compare(
        self, name: str, to: str, rows: Ints, directions: Sequence[str], with_controls: bool
    ) -> Iterator[Verdict]:
        networks, beats, sizes = self.networks, self.beats[rows], None
        for direction in directions:
            request = MorphRequest(outcome=name, to=to, direction=direction)
            morphs = morph_rows(networks, beats, request)
            ends, drift = morphs.frames[:, -1], self._held_drift(beats, request)
            sizes = ends - beats.signal if sizes is None else sizes
            yield self._verdict(request, direction, rows, ends, morphs.status == "reached", drift)
        if with_controls and sizes is not None:
            for method, (ends, reached) in {
                "raw signal": controls.raw_ascent(networks, beats, request),
                "random": controls.random_move(networks, beats, request, sizes),
            }.items():
                yield self._verdict(request, method, rows, ends, reached, np.nan)

    def _held_drift(self, beats: BeatRows, request: MorphRequest) -> float:
        """Morph again, holding the bundle's first other outcome."""
        outcomes = self.networks.manifest.outcomes
        held = next((name for name in outcomes if name != request.outcome), None)
        if not held:
            return np.nan
        holding = MorphRequest(
            outcome=request.outcome, to=request.to, direction=request.direction, hold=(held,)
        )
        beats, scorer = beats[:_MOST_HELD], outcomes[held].predictor
        change = morph_rows(self.networks, beats, holding).frames[:, -1] - beats.signal
        before = self.networks.score(beats.signal, [scorer.head], beats.strips)
        after = scores_after(self.networks, [scorer.head], beats.signal, beats.strips, change)
        return float(np.nanmax(np.abs(after - before)) / scorer.reference.std)

    def _verdict(
        self,
        request: MorphRequest,
        method: str,
        rows: Ints,
        ends: Floats,
        reached: Mask,
        drift: float,
    ) -> Verdict:
        outcome = self.networks.manifest.outcomes[request.outcome]
        pairs = np.stack([self.beats.signal[rows], ends], axis=1)
        shares = np.array([np.nan])
        if outcome.judge:
            judged = self.networks.score(np.concatenate(pairs), [outcome.judge.head])
            shares = transfer(request, outcome, judged.reshape(-1, 2))

        reference = outcome.predictor.reference
        target = reference.high if request.to == "high" else reference.low
        real = realism.same_score(self._scores[request.outcome], target, reference.std, rows)
        told, compared = realism.told_apart(
            (ends, self.patients[rows]), (self.beats.signal[real], self.patients[real]), self._axes
        )
        return Verdict(
            request.outcome,
            str(request.to),
            method,
            len(rows),
            float(reached.mean()),
            _median(shares),
            told,
            compared,
            drift,
            *self._clinical_signs(pairs),
        )

    def _clinical_signs(self, pairs: Floats) -> tuple[float, float, float, float, float]:
        measured = measure(pairs, self.networks.bundle.spec)
        widening = np.diff(measured.qrs_ms)[:, 0]
        rise = dict(zip(measured.leads, np.diff(measured.st_mv, axis=1)[:, 0].T, strict=True))
        together = [
            np.minimum(rise[a], rise[b]) for a, b in _CONTIGUOUS_LEADS if {a, b} <= set(rise)
        ]
        st_up = [
            np.mean(np.max(together, axis=0) >= mv) if together else np.nan for mv in (0.05, 0.1)
        ]
        ends_wide = np.mean(measured.qrs_ms[:, 1] >= WIDE_QRS_MS)
        return float(np.mean(widening > 0)), _median(widening), float(ends_wide), *map(float, st_up)  # type: ignore[return-value]


def _median(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def verdict_rows(verdicts: Sequence[Verdict]) -> list[tuple[str, ...]]:
    """A header, and a row of text for each."""
    columns = {
        "Outcome": "{}",
        "To": "{}",
        "Method": "{}",
        "Morphs": "{:,}",
        "Reached": "{:.1%}",
        "Transfer": "{:.2f}",
        "Told from real": "{:.2f}",
        "Of pairs": "{:,}",
        "Held drift": "{:.1%}",
        "QRS wider": "{:.0%}",
        "By ms": "{:+.0f}",
        f"Ends {WIDE_QRS_MS}+": "{:.0%}",
        "ST +50 uV": "{:.0%}",
        "+100 uV": "{:.0%}",
    }
    return [tuple(columns)] + [
        tuple(
            form.format(x) if x == x else "" for form, x in zip(columns.values(), row, strict=True)
        )
        for row in verdicts
    ]
