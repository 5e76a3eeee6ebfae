"""The shape of the beats that a model takes."""

import msgspec
import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.leads import INDEPENDENT_LEADS, canonical_lead, derivable_leads, select_leads

FASTEST_HZ = 2000


class BeatSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Leads, rate and window of a beat. `anchor` is the sample at the middle of the QRS."""

    leads: tuple[str, ...] = INDEPENDENT_LEADS
    rate_hz: float = 100.0
    samples: int = 80
    anchor: int = 32

    def __post_init__(self) -> None:
        leads = tuple(map(canonical_lead, self.leads))
        msgspec.structs.force_setattr(self, "leads", leads)
        if not leads or len(set(leads)) < len(leads):
            raise InputError(f"leads {list(leads)} must name at least one lead, and each once")
        if not 50 <= self.rate_hz <= FASTEST_HZ:
            raise InputError(f"rate_hz is {self.rate_hz:g}; choose 50 to 2,000")
        if not 0 <= self.anchor < self.samples:
            raise InputError(f"anchor is {self.anchor}; choose 0 to {self.samples - 1}")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.leads), self.samples

    @property
    def times_s(self) -> Floats:
        """Each sample's time from the anchor."""
        return (np.arange(self.samples) - self.anchor) / self.rate_hz

    @property
    def all_leads(self) -> tuple[str, ...]:
        """The model's leads and those that follow from them: twelve, given the usual eight."""
        return derivable_leads(self.leads)

    def with_all_leads(self, signal: Floats) -> Floats:
        """`[..., leads, samples]` to `[..., all_leads, samples]`."""
        return select_leads(np.asarray(signal), self.leads, self.all_leads)
