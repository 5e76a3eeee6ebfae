"""DICOM waveform objects."""

import io
import re
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import DeflatedExplicitVRLittleEndian

from ekgmorph.arrays import Floats, Ints
from ekgmorph.errors import RecordingError
from ekgmorph.leads import is_ekg_lead
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.limits import check_extent
from ekgmorph.recordings.privacy import silenced

_SAMPLE_TYPES = {"SB": "i1", "UB": "u1", "SS": "i2", "US": "u2", "SL": "i4", "UL": "u4"}
_BEAT_LABEL = re.compile("median|repr|averag|template", re.IGNORECASE)
_LONGEST_BEAT_S = 2.0
_FILE_META_BYTES = 1024


def read_channels(data: bytes) -> list[Channel]:
    # pydicom would inflate it whole, with no bound on the size.
    if DeflatedExplicitVRLittleEndian.encode() in data[:_FILE_META_BYTES]:
        raise RecordingError("deflated DICOM is not supported; export it uncompressed")
    with silenced("pydicom", "DICOM"):
        dataset = pydicom.dcmread(io.BytesIO(data), force=True, specific_tags=["WaveformSequence"])
        if not dataset.get("WaveformSequence"):
            raise RecordingError(
                "the file holds no DICOM waveform: it is an image, a PDF printout or a report, or "
                "it is truncated; export the EKG as a DICOM waveform object"
            )
        byte_order = ">" if dataset.original_encoding[1] is False else "<"
        return [
            channel
            for index, group in enumerate(_rhythm_groups(list(dataset.WaveformSequence)))
            for channel in _group_channels(group, index, byte_order)
        ]


def _rhythm_groups(groups: list[pydicom.Dataset]) -> list[pydicom.Dataset]:
    """Labels can be absent, so originality decides. Some carts call a filtered strip derived."""
    if any("WaveformData" not in group for group in groups):
        raise RecordingError("the DICOM waveform has no samples or is truncated; export it again")
    strips = [g for g in groups if not _BEAT_LABEL.search(g.get("MultiplexGroupLabel") or "")]
    long = [g for g in strips if g.NumberOfWaveformSamples > _LONGEST_BEAT_S * g.SamplingFrequency]
    original = [g for g in long or strips if g.get("WaveformOriginality") != "DERIVED"]
    if not (original or long):
        raise RecordingError(
            "the DICOM file holds only the vendor's median beat; export the rhythm strip"
        )
    return original or long


def _group_channels(group: pydicom.Dataset, index: int, byte_order: str) -> list[Channel]:
    width, samples = group.NumberOfWaveformChannels, group.NumberOfWaveformSamples
    rate_hz = float(group.SamplingFrequency)
    check_extent(width, samples, rate_hz)
    sample_type = _SAMPLE_TYPES.get(group.WaveformSampleInterpretation)
    if sample_type is None or group.WaveformBitsAllocated != 8 * int(sample_type[1]):
        raise RecordingError(
            "the DICOM samples are not linear integers of 8, 16 or 32 bits; export 16-bit samples"
        )
    dtype = np.dtype(byte_order + sample_type)
    stored, needed = len(group.WaveformData), width * samples * dtype.itemsize
    if not needed <= stored <= needed + 1:  # an odd length is padded
        raise RecordingError(
            f"the DICOM waveform is {'truncated' if stored < needed else 'inconsistent'}: it holds "
            f"{stored:,} bytes, and its leads and length need {needed:,}; export it again"
        )
    # pydicom's own decoder ignores byte order, padding, bits stored and units.
    counts = np.frombuffer(group.WaveformData, dtype, width * samples).reshape(samples, width)
    padding = int(np.frombuffer(group.get("WaveformPaddingValue") or bytes(4), dtype, 1)[0])
    offset_ms = group.get("MultiplexGroupTimeOffset")
    start_s = None if offset_ms is None else float(offset_ms) / 1000

    channels = []
    for definition, column in zip(group.ChannelDefinitionSequence, counts.T, strict=True):
        values = _significant_bits(column, definition.get("WaveformBitsStored"), padding)
        unit = _calibrate(values, definition)
        skew_s = _number(definition, "ChannelOffset", 0) + _number(
            definition, "ChannelTimeSkew", _number(definition, "ChannelSampleSkew", 0) / rate_hz
        )
        # A multiplexer's skew is a fraction of a sample, and moves nothing.
        channel_start_s = (start_s or 0) + skew_s if abs(skew_s * rate_hz) >= 1 else start_s
        channels.append(Channel(_name(definition), values, unit, rate_hz, index, channel_start_s))
    return channels


def _significant_bits(counts: Ints, bits_stored: int | None, padding: int) -> Floats:
    """The counts as floats, with NaN for padding. Real samples are zero too, so zero pads none."""
    values = counts.astype(np.float64)
    if padding:
        values[counts == padding] = np.nan
    if not bits_stored or bits_stored >= 8 * counts.itemsize:
        return values
    span = 2**bits_stored
    lowest = -span // 2 if counts.dtype.kind == "i" else 0
    # The standard has the sign extended through the unused bits, but some writers leave them zero.
    if lowest and not (values < 0).any():
        values[(values >= span // 2) & (values < span)] -= span
    if ((values < lowest) | (values >= lowest + span)).any():
        raise RecordingError(
            f"the DICOM samples do not fit the {bits_stored} bits stored that the file declares; "
            "export it again"
        )
    return values


def _calibrate(values: Floats, definition: pydicom.Dataset) -> str:
    """Scale the counts in place and give their unit, which is empty if they stay counts."""
    status = str(definition.get("ChannelStatus"))
    if "DISCONNECTED" in status or "INVALID" in status:
        values[:] = np.nan
    sensitivity = _number(definition, "ChannelSensitivity", 0)
    if not sensitivity or "UNCALIBRATED" in status:
        return ""
    values *= sensitivity * _number(definition, "ChannelSensitivityCorrectionFactor", 1)
    values += _number(definition, "ChannelBaseline", 0)  # in the unit, not in counts
    return str(_code(definition, "ChannelSensitivityUnitsSequence").get("CodeValue") or "")


def _name(definition: pydicom.Dataset) -> str:
    source = _code(definition, "ChannelSourceSequence")
    code, meaning = (str(source.get(keyword) or "") for keyword in ("CodeValue", "CodeMeaning"))
    # A cart with moved electrodes codes V4R and may still label the channel V4.
    for name in (code, meaning, str(definition.get("ChannelLabel") or "")):
        if is_ekg_lead(name):
            return name
    return meaning


def _code(definition: pydicom.Dataset, keyword: str) -> Any:
    return (definition.get(keyword) or [{}])[0]


def _number(definition: pydicom.Dataset, keyword: str, default: float) -> float:
    value = definition.get(keyword)
    return default if value is None else float(value)
