"""Philips Sierra XML, versions 1.03 and 1.04."""

import struct
from itertools import islice
from xml.etree.ElementTree import Element

import numpy as np
from sierraecg.lzw import LzwDecoder

from ekgmorph.arrays import Ints
from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS, canonical_lead
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.limits import check_extent
from ekgmorph.recordings.safe_xml import base64_bytes, child_text, number

# A resting EKG has 66,000, and XLI is decoded in pure Python.
_MAX_COMPRESSED_SAMPLES = 2_000_000
# Each compressed lead starts with its size in bytes and its first prediction error.
_XLI_HEADER = struct.Struct("<I2xh")
_STRIP_S, _STRIP_WITH_PULSE_S = 10, 11


def read_channels(root: Element) -> list[Channel]:
    if not child_text(root, "documentinfo/documentversion").startswith(("1.03", "1.04")):
        raise RecordingError("this Philips XML version is not supported; export 1.03 or 1.04")
    waveform = root.find("waveforms/parsedwaveforms")
    if waveform is None:
        raise RecordingError(
            "the Philips file has no rhythm strip, only median beats or measurements; "
            "export it with its waveforms"
        )

    def fact(waveform_attribute: str, *characteristics: str) -> str:
        """1.04 describes the stored waveform itself; 1.03 describes only the acquisition."""
        paths = (f"dataacquisition/signalcharacteristics/{name}" for name in characteristics)
        texts = (waveform.get(waveform_attribute, ""), *(child_text(root, path) for path in paths))
        return next(filter(None, texts), "")

    rate_hz = number(fact("samplespersecond", "samplingrate"), "sampling rate")
    microvolts = number(fact("resolution", "resolution", "signalresolution"), "resolution")
    duration_s = number(fact("durationperchannel"), "durationperchannel") / 1000
    count = int(number(fact("numberofleads", "numberchannelsvalid"), "number of leads"))
    check_extent(count, duration_s * rate_hz, rate_hz)
    samples = round(duration_s * rate_hz)
    if count < 1 or samples < 3:
        raise RecordingError("the Philips file declares no samples; export it again")
    names = fact("leadlabels").split()
    if not names and fact("", "acquisitiontype") in ("STD-12", "10-WIRE"):
        names = list(STANDARD_LEADS)
    names = [*map(canonical_lead, names), *[""] * count][:count]

    compression = (fact("compression") or fact("compressmethod") or "uncompressed").lower()
    if fact("compressflag").lower() == "false":
        compression = "uncompressed"
    if (
        fact("dataencoding").lower() != "base64"
        or compression not in ("xli", "uncompressed")
        or (fact("bitspersample") or fact("nbitspersample")) not in ("", "16")
        or fact("signalsigned", "signalsigned").lower() == "false"
    ):
        raise RecordingError(
            "the Philips waveform's encoding is not supported; "
            "export signed 16-bit samples as Base64, uncompressed or XLI"
        )
    data = base64_bytes(waveform.text or "")
    if compression == "xli":
        counts = _decompress(data, count, samples)
        _restore_limb_leads(counts, names)
    elif len(data) == 2 * count * samples:
        counts = np.frombuffer(data, "<i2").reshape(count, samples)
    else:
        raise _damaged()

    # The cart appends a second that holds its calibration pulse, which looks like a beat.
    if duration_s == _STRIP_WITH_PULSE_S:
        counts = counts[:, : round(_STRIP_S * rate_hz)]
    with np.errstate(over="ignore"):
        signal = counts * microvolts
    return [Channel(name, row, "uV", rate_hz) for name, row in zip(names, signal, strict=True)]


def _decompress(data: bytes, leads: int, samples: int) -> Ints:
    """XLI is LZW over second differences. sierraecg's own loop is slow and has no size bound."""
    if leads * samples > _MAX_COMPRESSED_SAMPLES:
        raise RecordingError(
            f"the compressed Philips waveform is over the limit of {_MAX_COMPRESSED_SAMPLES:,} "
            "samples; export it uncompressed"
        )
    counts = np.empty((leads, samples), np.int32)
    position = 0
    for row in counts:
        try:
            size, first_error = _XLI_HEADER.unpack_from(data, position)
            position += _XLI_HEADER.size + size
            decoder = LzwDecoder(data[position - size : position], bits=10)
            planes = bytes(islice(iter(decoder.read, -1), 2 * samples + 1))
        except (struct.error, IndexError):
            raise _damaged() from None
        # The last byte belongs to a word that is never used, and may be left out.
        if len(planes) not in (2 * samples - 1, 2 * samples):
            raise _damaged()
        high, low = np.frombuffer(planes.ljust(2 * samples, b"\0"), np.uint8).reshape(2, samples)
        words = (high.astype(np.int16) << 8 | low).astype(np.int64)
        errors = np.concatenate([[first_error], words[2:-1] - 64])
        slopes = np.cumsum(np.concatenate([[words[1] - words[0]], -errors]))
        row[:] = np.cumsum(np.concatenate([words[:1], slopes])).astype(np.int16)
    return counts


def _restore_limb_leads(counts: Ints, names: list[str]) -> None:
    """XLI stores III, aVR, aVL and aVF as what remains after predicting them from I and II."""
    if tuple(names[:6]) == STANDARD_LEADS[:6]:
        one, two, three, right, left, foot = counts[:6]
        three[:] = two - one - three
        right[:] = -right - (one + two) // 2
        left[:] = (one - three) // 2 - left
        foot[:] = (two + three) // 2 - foot
    elif not all(names[:6]) or set(names) & set(STANDARD_LEADS[2:6]):
        raise RecordingError(
            "the compressed Philips waveform does not start with the six limb leads in their "
            "usual order; export it uncompressed"
        )


def _damaged() -> RecordingError:
    return RecordingError(
        "the Philips waveform is truncated or damaged: it does not hold the leads and duration "
        "that it declares; export it again"
    )
