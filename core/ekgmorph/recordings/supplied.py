"""The facts that a caller supplies for files that don't state them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.limits import check_rate
from ekgmorph.recordings.units import millivolts_per

ASK_RATE = "the sampling rate with --rate (rate_hz= in Python), such as 500"
ASK_UNIT = "the unit with --unit (unit= in Python), such as mV, uV, or 4.88uV for raw counts"
ASK_LEADS = "the leads in order with --leads (leads= in Python), such as I,II,V1,V2,V3,V4,V5,V6"


@dataclass(frozen=True)
class Supplied:
    """Each is None when the caller gave none. `millivolts` is the size of the unit."""

    rate_hz: float | None
    millivolts: float | None
    leads: tuple[str, ...] | None

    @classmethod
    def parse(cls, rate_hz: float | None, unit: str | None, leads: Sequence[str] | None) -> Self:
        if rate_hz is not None:
            check_rate(rate_hz)
        millivolts = None if unit is None else millivolts_per(unit)
        if unit is not None and millivolts is None:
            raise RecordingError(f"{unit!r} is not a unit of voltage; give {ASK_UNIT}")
        if isinstance(leads, str):
            leads = leads.split(",")
        return cls(rate_hz, millivolts, None if leads is None else tuple(leads))


def unstated(*, rate: bool, unit: bool, leads: bool) -> RecordingError:
    """One refusal for everything that is missing, so that one more try is enough."""
    facts = {
        "rate": (rate, ASK_RATE),
        "voltage unit": (unit, ASK_UNIT),
        "leads": (leads, ASK_LEADS),
    }
    asks = {fact: ask for fact, (missing, ask) in facts.items() if missing}
    return RecordingError(
        f"the file does not state its {' or '.join(asks)}; give {'; and '.join(asks.values())}"
    )
