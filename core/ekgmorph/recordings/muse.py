"""GE MUSE's RestingECG XML."""

import zlib
from xml.etree.ElementTree import Element

import numpy as np

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.safe_xml import base64_bytes, child_text, number

_INVALID_SAMPLE = -(2**15)


def read_channels(root: Element) -> list[Channel]:
    strips = [
        waveform
        for waveform in root.iterfind("Waveform")
        if child_text(waveform, "WaveformType").lower() == "rhythm"
    ]
    if not strips:
        raise RecordingError(
            "the MUSE file has no Rhythm waveform, only a median beat or measurements; "
            "export it with the rhythm strip"
        )
    return [channel for group, strip in enumerate(strips) for channel in _strip(strip, group)]


def _strip(waveform: Element, group: int) -> list[Channel]:
    rate_hz = None
    if base := child_text(waveform, "SampleBase"):
        exponent = child_text(waveform, "SampleExponent") or "0"
        rate_hz = number(f"{base}e{exponent}", "SampleBase or SampleExponent")
    leads = waveform.findall("LeadData")
    for field in ("LeadTimeOffset", "LeadOffsetFirstSample"):
        if len({number(child_text(lead, field) or "0", field) for lead in leads}) > 1:
            raise RecordingError(
                f"the MUSE leads were recorded one after another (their {field} differs); "
                "export the simultaneous rhythm strip"
            )
    return [_lead(lead, rate_hz, group) for lead in leads]


def _lead(lead: Element, rate_hz: float | None, group: int) -> Channel:
    if child_text(lead, "LeadSampleSize") not in ("", "2"):
        raise RecordingError("the MUSE samples are not 2 bytes each; export 16-bit samples")
    data = base64_bytes(child_text(lead, "WaveFormData"))
    declared = child_text(lead, "LeadSampleCountTotal") or str(len(data) // 2)
    if len(data) != 2 * number(declared, "LeadSampleCountTotal"):
        raise RecordingError(
            f"a MUSE lead is truncated or inconsistent: its {len(data) // 2:,} samples are not "
            "the number that it declares; export it again"
        )
    # Converters that compute no checksum write 0, and some write it signed.
    checksum = int(number(child_text(lead, "LeadDataCRC32") or "0", "LeadDataCRC32")) % 2**32
    if checksum and checksum != zlib.crc32(data):
        raise RecordingError(
            "a MUSE lead fails its CRC32 checksum, so it was damaged or edited; export it again"
        )
    counts = np.frombuffer(data, "<i2")
    values = np.where(counts == _INVALID_SAMPLE, np.nan, counts)
    unit = ""
    if step := child_text(lead, "LeadAmplitudeUnitsPerBit"):
        with np.errstate(over="ignore"):
            values *= number(step, "LeadAmplitudeUnitsPerBit")
        unit = child_text(lead, "LeadAmplitudeUnits")
    return Channel(child_text(lead, "LeadID"), values, unit, rate_hz, group)
