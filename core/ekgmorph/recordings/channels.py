"""From a file's channels to a Recording: units, lead names and timing are settled here."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import RecordingError
from ekgmorph.leads import INVERTED_AVR, STANDARD_LEADS, canonical_lead, is_ekg_lead
from ekgmorph.recordings.limits import check_extent, check_rate
from ekgmorph.recordings.recording import Recording
from ekgmorph.recordings.supplied import Supplied, unstated
from ekgmorph.recordings.units import millivolts_per

_LONGEST_PRINTOUT_COLUMN_S = 5.0


class Channel(NamedTuple):
    """One signal as its file gives it. An empty name or unit, or a None, is not stated.

    The channels of one `group` were sampled together. `start_s` places groups on one time axis.
    """

    name: str
    values: Floats
    unit: str
    rate_hz: float | None
    group: int = 0
    start_s: float | None = None


def names_leads(names: Sequence[str]) -> bool:
    """Whether any name is a lead's. R and spreadsheets number columns V1 to V12, or C1 to C12."""
    if not any(map(is_ekg_lead, names)):
        return False
    numbered = [name.upper() for name in names if re.fullmatch(r"[VCDvcd]\d+", name)]
    if len(numbered) < sum(map(is_ekg_lead, names)) or len(numbered) <= 6:
        return True
    return numbered != [f"{numbered[0][0]}{n + 1}" for n in range(len(numbered))]


def assemble(channels: Sequence[Channel], supplied: Supplied, id: str) -> Recording:
    """Keep the voltage channels that share the leads' rate, in millivolts on one time axis."""
    if not any(channel.values.size for channel in channels):
        raise RecordingError("the file holds no signal samples; export the EKG's waveform")
    channels = _voltage_channels(channels, supplied)
    channels = _rhythm_strip(channels)
    leading = [channel for channel in channels if channel.name in STANDARD_LEADS] or channels[:1]
    rate_hz = _rate(leading[0])
    if others := {_rate(channel) for channel in leading} - {rate_hz}:
        raise RecordingError(
            f"the leads are sampled at different rates ({rate_hz:g} and {others.pop():g} Hz); "
            "export them at one rate"
        )
    channels = [channel for channel in channels if channel.rate_hz == rate_hz]

    origin_s = min(channel.start_s or 0.0 for channel in channels)
    offsets = [((channel.start_s or 0.0) - origin_s) * rate_hz for channel in channels]
    samples = max(at + len(channel.values) for at, channel in zip(offsets, channels, strict=True))
    check_extent(len(channels), samples, rate_hz)

    # A lead may return in a later group, as a printout's long rhythm lead does.
    rows: dict[str | int, list[tuple[int, Channel]]] = {}
    for index, (at, channel) in enumerate(zip(offsets, channels, strict=True)):
        spans = rows.setdefault(channel.name if channel.name in STANDARD_LEADS else index, [])
        if any(other.group == channel.group for _, other in spans):
            raise RecordingError(f"lead {channel.name} appears twice; keep one")
        spans.append((round(at), channel))
    width = max(at + len(channel.values) for spans in rows.values() for at, channel in spans)
    signal = np.full((len(rows), width), np.nan, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for row, spans in zip(signal, rows.values(), strict=True):
            for at, channel in spans:
                scale = millivolts_per(channel.unit) or supplied.millivolts or np.nan
                row[at : at + len(channel.values)] = channel.values * scale
    return Recording(signal, tuple(spans[0][1].name for spans in rows.values()), rate_hz, id)


def _rate(channel: Channel) -> float:
    assert channel.rate_hz is not None
    check_rate(channel.rate_hz)
    return channel.rate_hz


def _voltage_channels(channels: Sequence[Channel], supplied: Supplied) -> list[Channel]:
    """The leads and other voltages, under canonical names and each with a rate."""
    named = names_leads([channel.name for channel in channels])
    kept = [c for c in channels if millivolts_per(c.unit) or (named and is_ekg_lead(c.name))]
    if not named and (not kept or len(supplied.leads or ()) == len(channels)):
        kept = list(channels)
    names = [channel.name for channel in kept]

    no_rate = supplied.rate_hz is None and any(channel.rate_hz is None for channel in kept)
    no_unit = supplied.millivolts is None and not all(millivolts_per(c.unit) for c in kept)
    # A channel called "ECG" may keep that name, but a column numbered V1 must not.
    no_leads = not named and not supplied.leads and (not all(names) or any(map(is_ekg_lead, names)))
    if no_rate or no_unit or no_leads:
        raise unstated(rate=no_rate, unit=no_unit, leads=no_leads)
    if not named and supplied.leads:
        if len(supplied.leads) != len(kept):
            raise RecordingError(
                f"the file has {len(kept)} channels, but --leads (leads= in Python) names "
                f"{len(supplied.leads)}; name every channel, in order"
            )
        names = list(supplied.leads)
    return [
        Channel(
            canonical_lead(name),
            channel.values,
            channel.unit,
            supplied.rate_hz if channel.rate_hz is None else channel.rate_hz,
            channel.group,
            channel.start_s,
        )
        for name, channel in zip(names, kept, strict=True)
    ]


def _rhythm_strip(channels: list[Channel]) -> list[Channel]:
    """The longest group that has every lead, or else all the groups that have any."""
    groups: dict[int, list[Channel]] = {}
    for channel in channels:
        groups.setdefault(channel.group, []).append(channel)
    if len(groups) == 1:
        return channels

    def leads(group: list[Channel]) -> set[str]:
        return {channel.name for channel in group} & {*STANDARD_LEADS, INVERTED_AVR}

    def duration_s(group: list[Channel]) -> float:
        return len(group[0].values) / _rate(group[0])

    if complete := [group for group in groups.values() if leads(group) == leads(channels)]:
        return max(complete, key=duration_s)
    partial = [group for group in groups.values() if leads(group)]
    # Exporters that know no timing write a start of zero for every column of a printout.
    columns = [group for group in partial if duration_s(group) <= _LONGEST_PRINTOUT_COLUMN_S]
    untimed_columns = len(columns) > 1 and len({group[0].start_s for group in columns}) == 1
    if untimed_columns or any(group[0].start_s is None for group in partial):
        raise RecordingError(
            "the leads are stored in separate groups, as when recorded one after another, and the "
            "file does not time them apart; export the simultaneous rhythm strip"
        )
    return [channel for group in partial for channel in group]
