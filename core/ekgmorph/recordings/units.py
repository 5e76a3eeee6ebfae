"""Voltage units as files and people spell them."""

import re
from functools import lru_cache

# After casefold(), the micro sign is a Greek mu. Headers with no declared encoding also bring it
# as UTF-8 read as Latin-1 (EDF) and as a lone Latin-1 byte read as UTF-8 (WFDB).
_MICRO = ("u", "micro", "\u03bc", "\xe2\u03bc", "\xee\xbc", "\udcb5")
_PREFIXES = {"": 1e3, "m": 1.0, "milli": 1.0, "n": 1e-6, "nano": 1e-6}
_PREFIXES |= dict.fromkeys(_MICRO, 1e-3)
_UNIT = re.compile(r"(\d*\.?\d+(?:e[+-]?\d+)?)? ?(\D*?)v(?:olts?)?")


@lru_cache(maxsize=256)
def millivolts_per(unit: str) -> float | None:
    """The size of a unit such as "mV", "MICROVOLTS" or "4.88uV"; None if it is no voltage."""
    match = _UNIT.fullmatch(unit.strip().casefold()) if len(unit) < 64 else None
    if not match or match[2] not in _PREFIXES:
        return None
    return float(match[1] or 1) * _PREFIXES[match[2]] or None
