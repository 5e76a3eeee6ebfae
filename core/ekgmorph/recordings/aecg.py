"""HL7 annotated ECG (aECG), the format of the FDA's EKG warehouse."""

import re
from datetime import UTC, datetime
from xml.etree.ElementTree import Element

import numpy as np

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.safe_xml import attribute, child_text, number
from ekgmorph.recordings.units import millivolts_per

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}


def read_channels(root: Element) -> list[Channel]:
    # Median beats hang from a series as a `derivation`, or are a series with another code.
    sets = [
        (series, sequence_set)
        for series in root.iterfind("component/series")
        if attribute(series, "code", "code").upper() == "RHYTHM"
        for sequence_set in series.iterfind("component/sequenceSet")
    ]
    if not sets:
        raise RecordingError(
            "the aECG file has no RHYTHM series, only a median beat or annotations; "
            "export the rhythm strip"
        )
    return [channel for group, pair in enumerate(sets) for channel in _set_channels(*pair, group)]


def _set_channels(series: Element, sequence_set: Element, group: int) -> list[Channel]:
    rate_hz = start_s = None
    leads = []
    for sequence in sequence_set.iterfind("component/sequence"):
        code = attribute(sequence, "code", "code")
        if code.startswith("TIME_"):
            step_s = _seconds(sequence, "increment")
            rate_hz = round(1 / step_s, 6) if step_s else 0.0
            if code == "TIME_ABSOLUTE":
                start_s = _timestamp(attribute(sequence, "value/head", "value"))
            elif attribute(sequence, "value/head", "value"):
                series_start_s = _timestamp(attribute(series, "effectiveTime/low", "value"))
                start_s = (series_start_s or 0) + _seconds(sequence, "head")
        else:
            leads.append(_lead(sequence, code.removeprefix("MDC_ECG_LEAD_")))
    if len({len(lead.values) for lead in leads}) > 1:
        raise RecordingError(
            "the leads of one aECG sequence set differ in length, so one is truncated; "
            "export it again"
        )
    return [lead._replace(rate_hz=rate_hz, group=group, start_s=start_s) for lead in leads]


def _lead(sequence: Element, name: str) -> Channel:
    try:
        digits = np.array(child_text(sequence, "value/digits").split(), np.float64)
    except ValueError:
        raise RecordingError("the aECG's digits are not all numbers; export it again") from None
    scale = number(attribute(sequence, "value/scale", "value"), "scale")
    unit = attribute(sequence, "value/scale", "unit")
    origin = number(attribute(sequence, "value/origin", "value") or "0", "origin")
    origin_millivolts = millivolts_per(attribute(sequence, "value/origin", "unit"))
    if origin_millivolts and (scale_millivolts := millivolts_per(unit)):
        origin *= origin_millivolts / scale_millivolts
    with np.errstate(over="ignore", invalid="ignore"):
        return Channel(name, digits * scale + origin, unit, None)


def _seconds(sequence: Element, field: str) -> float:
    unit = attribute(sequence, f"value/{field}", "unit")
    if unit not in _SECONDS:
        raise RecordingError(f"the aECG's time {field} is not in s, ms or us; export it again")
    return number(attribute(sequence, f"value/{field}", "value"), f"time {field}") * _SECONDS[unit]


def _timestamp(text: str) -> float | None:
    """Only differences are used, so the zone is ignored. None if it has been blanked."""
    if not (match := re.match(r"(\d{14})(\.\d+)?", text)):
        return None
    try:
        moment = datetime.strptime(match[1], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() + float(match[2] or 0)
