"""A strip of EKG in the product's own units."""

from dataclasses import dataclass, field

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS, canonical_lead


@dataclass(frozen=True, eq=False)
class Recording:
    """`signal` is float32 millivolts, `[leads, samples]`, with NaN for invalid samples."""

    signal: Floats = field(repr=False)
    leads: tuple[str, ...]
    rate_hz: float
    id: str = ""

    def __post_init__(self) -> None:
        signal = np.asarray(self.signal, np.float32)
        leads = tuple(map(canonical_lead, self.leads))
        if signal.ndim != 2 or len(signal) != len(leads):
            raise RecordingError(
                f"the signal has shape {signal.shape}, but {len(leads)} leads need "
                f"[{len(leads)}, samples]; transpose it or correct the leads"
            )
        if repeated := [lead for lead in STANDARD_LEADS if leads.count(lead) > 1]:
            raise RecordingError(f"lead {', '.join(repeated)} appears twice; keep one")
        if not 0 < self.rate_hz < np.inf:
            raise RecordingError(f"the sampling rate is {self.rate_hz}; give it in hertz")
        object.__setattr__(self, "signal", signal)
        object.__setattr__(self, "leads", leads)
        object.__setattr__(self, "rate_hz", float(self.rate_hz))
