"""Lead names, and the algebra that ties the six limb leads together."""

import re
from collections.abc import Sequence

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import RecordingError

# Each limb lead as a combination of I and II (Einthoven and Goldberger).
LIMB_WEIGHTS = {
    "I": (1.0, 0.0),
    "II": (0.0, 1.0),
    "III": (-1.0, 1.0),
    "aVR": (-0.5, -0.5),
    "aVL": (1.0, -0.5),
    "aVF": (-0.5, 1.0),
}
CHEST_LEADS = ("V1", "V2", "V3", "V4", "V5", "V6")
STANDARD_LEADS = (*LIMB_WEIGHTS, *CHEST_LEADS)
INDEPENDENT_LEADS = ("I", "II", *CHEST_LEADS)

_BY_UPPER_CASE = {lead.upper(): lead for lead in STANDARD_LEADS}


def canonical_lead(name: str) -> str:
    """The standard spelling of a lead's name; other channels keep their own."""
    bare = re.sub(r"^(LEAD|ECG|EKG)[ _-]*", "", name.strip().upper())
    return _BY_UPPER_CASE.get(bare, name.strip())


def derivable_leads(leads: Sequence[str]) -> tuple[str, ...]:
    """The standard leads that `leads` hold or determine, in order, then the other channels."""
    has_frontal_plane = sum(lead in LIMB_WEIGHTS for lead in leads) >= 2
    known = {*leads, *(LIMB_WEIGHTS if has_frontal_plane else ())}
    others = (lead for lead in leads if lead not in STANDARD_LEADS)
    return (*(lead for lead in STANDARD_LEADS if lead in known), *others)


def select_leads(signal: Floats, leads: Sequence[str], wanted: Sequence[str]) -> Floats:
    """`[..., leads, samples]` to `[..., wanted, samples]`, deriving absent limb leads."""
    leads = list(leads)
    available = derivable_leads(leads)
    if missing := [lead for lead in wanted if lead not in available]:
        raise RecordingError(
            f"lead {', '.join(missing)} is missing and cannot be derived from the recording's "
            f"standard leads ({', '.join(x for x in leads if x in STANDARD_LEADS) or 'none'}); "
            "supply a recording that has it"
        )
    basis = [lead for lead in LIMB_WEIGHTS if lead in leads][:2]

    def one_lead(lead: str) -> Floats:
        if lead in leads:
            return signal[..., leads.index(lead), :]
        weights = np.linalg.solve(np.transpose([LIMB_WEIGHTS[b] for b in basis]), LIMB_WEIGHTS[lead])
        first, second = (signal[..., leads.index(b), :] for b in basis)
        return float(weights[0]) * first + float(weights[1]) * second

    return np.stack([one_lead(lead) for lead in wanted], axis=-2)
