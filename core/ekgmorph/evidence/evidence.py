"""The evidence for each morph, the same by every route."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.evidence.attribution import PARTS, attribute, by_part
from ekgmorph.evidence.changes import Change, Quantity, measured_quantities, summarise
from ekgmorph.model.manifest import Outcome
from ekgmorph.model.networks import Networks
from ekgmorph.morph.probes import SignalProbe, scores_after
from ekgmorph.morph.request import MorphRequest
from ekgmorph.results.morphs import Morphs

if TYPE_CHECKING:
    from ekgmorph.beats.measurements import Measurements


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """A row for each morph, NaN where it failed. A last axis of 2 is before, then after.

    `attribution` is in logits for a probability, and otherwise in the outcome's unit.
    `transfer` is the share of the way to its own target that the judge went.
    """

    morphs: Morphs
    attribution: Floats  # [n, leads, samples]
    scores: dict[str, Floats]  # [n, 2] for every outcome, in its unit
    judged: Floats  # [n, 2]; NaN if the bundle has no judge
    transfer: Floats  # [n]

    @property
    def measurements(self) -> "Measurements":
        return self.morphs.measurements

    @property
    def by_part(self) -> Floats:
        """`[n, leads, 4]`: the attribution within P, QRS, ST and T."""
        return by_part(self.attribution, self.measurements.bounds_ms, self.morphs.spec)

    def quantities(self) -> dict[str, Quantity]:
        """Every figure of each morph, by name."""
        parts, leads = self.by_part, self.morphs.spec.leads
        return {
            **{f"score_{name}": Quantity.of_pair(pair) for name, pair in self.scores.items()},
            "judge": Quantity.of_pair(self.judged),
            "transfer": Quantity(self.transfer),
            **{f"used_{x}": Quantity(parts[:, i].sum(axis=1)) for i, x in enumerate(leads)},
            **{f"used_{x}": Quantity(parts[..., i].sum(axis=1)) for i, x in enumerate(PARTS)},
            **measured_quantities(self.measurements),
        }

    def summary(self, patients: Sequence[Any] | None = None) -> dict[str, Change]:
        """Means over the `reached` morphs, with 95% intervals by patient.

        `patients` names each morph's. By default each input is a patient of its own.
        """
        return summarise(self.quantities(), self.morphs, patients)


def explain(networks: Networks, morphs: Morphs) -> Evidence:
    request, digest = morphs.origin.request, morphs.origin.model_digest
    if digest != networks.bundle.digest:
        raise InputError(
            f"these morphs were made by the model {morphs.origin.model_name!r} with digest "
            f"{digest}; explain them with that one"
        )
    strips = networks.strips_for([request.outcome], len(morphs), morphs.strips)
    outcomes = networks.scorable(morphs.strips)
    outcome = outcomes[request.outcome]
    heads = [own.predictor.head for own in outcomes.values()]
    heads += [outcome.judge.head] if outcome.judge else []
    attribution = np.full(morphs.starts.shape, np.nan)
    raw = np.full((len(morphs), 2, len(outcomes) + 1), np.nan)

    def explain_block(block: slice) -> None:
        rows = block.start + np.flatnonzero(morphs.status[block] != "failed")
        if not len(rows):
            return
        frames, sources = morphs.frames[rows], morphs.strips[rows]
        starts, ends = frames[:, 0], frames[:, -1]
        raw[rows, 0, : len(heads)] = networks.score(starts, heads, sources)
        raw[rows, 1, : len(heads)] = scores_after(networks, heads, starts, sources, ends - starts)
        change = np.diff(raw[rows, :, list(outcomes).index(request.outcome)])[:, 0]
        probe = SignalProbe(networks, outcome.predictor.head, starts, sources)
        attribution[rows] = attribute(probe, frames, change)

    networks.blocks.map(explain_block, len(morphs), networks.cost(strips))
    return Evidence(
        morphs,
        attribution,
        {name: own.to_unit(raw[..., i]) for i, (name, own) in enumerate(outcomes.items())},
        outcome.to_unit(raw[..., -1]),
        np.where(
            morphs.status == "already_there", np.nan, transfer(request, outcome, raw[..., -1])
        ),
    )


def transfer(request: MorphRequest, outcome: Outcome, judged: Floats) -> Floats:
    """From the judge's raw scores, `[n, 2]`. NaN where it had no way to go."""
    if not outcome.judge:
        return np.full(len(judged), np.nan)
    before, after = judged.T
    targets, past = request.targets(outcome, outcome.judge.reference, before)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(past | (targets == before), np.nan, (after - before) / (targets - before))
