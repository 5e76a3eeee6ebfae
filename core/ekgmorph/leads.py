"""Lead names, and the algebra that ties the six limb leads together."""

import re
from collections.abc import Sequence
from functools import lru_cache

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

# The Cabrera display shows aVR upside down. `Recording` turns it back.
INVERTED_AVR = "-aVR"

# SCP-ECG numbers the leads, and the MDC codes of DICOM and HL7 keep its numbers.
_NUMBERED = {1: "I", 2: "II", 61: "III", 62: "aVR", 63: "aVL", 64: "aVF", 65: INVERTED_AVR}
_NUMBERED |= dict(enumerate(CHEST_LEADS, start=3))
_SPELLINGS = {
    **{lead.upper(): lead for lead in (*STANDARD_LEADS, INVERTED_AVR)},
    **{f"{scheme}{n}": lead for scheme in ("2:", "5.6.3-9-") for n, lead in _NUMBERED.items()},
    **{f"C{lead[1]}": lead for lead in CHEST_LEADS},  # the IEC names of the chest electrodes
    **{f"D{n}": lead for lead in ("I", "II", "III") for n in (lead, len(lead))},  # "derivation"
    "AVRNEG": INVERTED_AVR,
}
# A hyphen that touches the prefix separates; one after a space is a minus sign.
_DECORATION = re.compile(
    r"^(?:(?:MDC|ECG|EKG|LEAD|ABLEITUNG)(?:-|[ _.:]*))+"
    r"|[ _-]+(?:ECG|EKG|LEAD)$"
    r"| *\((?:EINTHOVEN|GOLDBERGER|WILSON)\)$"
    r"|, AUGMENTED VOLTAGE.*"
)
_OTHER_EKG_LEADS = re.compile(r"V[1-9]R|V[7-9]?|V?[XYZ]|ML(?:I{1,3})|MCL[1-6]?|C[MCS]5")


def _bare(name: str) -> str:
    return _DECORATION.sub("", name.strip().upper().replace("\N{MINUS SIGN}", "-"))


@lru_cache(maxsize=1024)
def canonical_lead(name: str) -> str:
    """The standard spelling of a lead's name or code; other channels keep their own.

    Look-alikes stay apart: MLII is not II, and "ECG 1" is a channel number, not lead I.
    """
    bare = _bare(name)
    return _SPELLINGS.get(bare, bare if _OTHER_EKG_LEADS.fullmatch(bare) else name.strip())


@lru_cache(maxsize=1024)
def is_ekg_lead(name: str) -> bool:
    """Whether a name says where the electrodes were: II, V4R or MLII, but not "ECG" or "ch2"."""
    bare = _bare(name)
    return bare in _SPELLINGS or _OTHER_EKG_LEADS.fullmatch(bare) is not None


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
        weights = np.linalg.solve(
            np.transpose([LIMB_WEIGHTS[b] for b in basis]), LIMB_WEIGHTS[lead]
        )
        first, second = (signal[..., leads.index(b), :] for b in basis)
        return float(weights[0]) * first + float(weights[1]) * second

    return np.stack([one_lead(lead) for lead in wanted], axis=-2)


def lead_weights(leads: Sequence[str], wanted: Sequence[str]) -> Floats:
    """`[wanted, leads]`: how a change to `leads` shows in `wanted`, if nothing else changes."""
    padded = list(leads)
    # With one limb lead given, another is taken as unchanged, so that Einthoven's law still holds.
    while sum(lead in LIMB_WEIGHTS for lead in padded) < 2:
        padded.append(next(lead for lead in LIMB_WEIGHTS if lead not in padded))
    padded += [lead for lead in dict.fromkeys(wanted) if lead not in derivable_leads(padded)]
    identity = np.eye(len(padded), len(leads), dtype=np.float32)
    return select_leads(identity, padded, wanted) if wanted else identity[:0]
