"""WFDB records: a header, and signal files beside it."""

import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ekgmorph.arrays import Ints
from ekgmorph.errors import RecordingError
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.limits import MAX_FILE_BYTES, check_extent, check_size
from ekgmorph.recordings.privacy import silenced
from ekgmorph.recordings.wfdb_header import SignalLine, parse_header

# Each format's significant bits, whose lowest value marks an invalid sample, and stored bits.
_FORMATS = {
    16: (16, 16),
    24: (24, 24),
    32: (32, 32),
    61: (16, 16),
    80: (8, 8),
    160: (16, 16),
    212: (12, 12),
}
# These are arrays as they lie on disk, so archives of them never pay for importing wfdb.
_ARRAY_FORMATS = {16: "<i2", 32: "<i4", 61: ">i2"}
_MATLAB_HEADER_BYTES = 24
_MATLAB_INTEGER_TYPES = (20, 30, 40, 50)


def read_channels(header_data: bytes, fetch_sibling: Callable[[str], bytes]) -> list[Channel]:
    header = parse_header(header_data)
    if header.frames and header.rate_hz is not None:
        check_extent(len(header.signals), header.frames, header.rate_hz)
    by_file: dict[str, list[SignalLine]] = {}
    for signal in header.signals:
        by_file.setdefault(signal.file, []).append(signal)

    channels = []
    total_bytes = 0
    for file, signals in by_file.items():
        try:
            data = fetch_sibling(file)
        except FileNotFoundError:
            raise RecordingError(
                "a signal file (.dat or .mat) that the WFDB header names is missing; "
                "keep it beside the header, under the name that the header gives"
            ) from None
        check_size(total_bytes := total_bytes + len(data), MAX_FILE_BYTES)
        frames = _frames(data, signals, header.frames)
        invalid = -(2 ** (_FORMATS[signals[0].format][0] - 1))
        column = 0
        for signal in signals:
            counts = frames[signal.skew :, column : column + signal.per_frame].ravel()
            column += signal.per_frame
            values = np.subtract(counts, signal.baseline, dtype=np.float64)
            values[counts == invalid] = np.nan
            with np.errstate(over="ignore"):
                values /= signal.gain or 1.0
            rate_hz = header.rate_hz and header.rate_hz * signal.per_frame
            channels.append(Channel(signal.name, values, signal.unit, rate_hz))
    return channels


def _frames(data: bytes, signals: list[SignalLine], frames: int | None) -> Ints:
    """One signal file's counts, `[frames, samples in a frame]`."""
    format_, offset = signals[0].format, signals[0].offset
    if format_ not in _FORMATS or any(signal.format != format_ for signal in signals):
        raise RecordingError(
            f"WFDB signal format {' mixed with '.join(sorted({str(s.format) for s in signals}))} "
            "is not supported; convert the record to format 16"
        )
    width = sum(signal.per_frame for signal in signals)
    if signals[0].file.lower().endswith(".mat"):
        _check_matlab_layout(data, offset, width)
    present = max(len(data) - offset, 0) * 8 // (_FORMATS[format_][1] * width)
    if present < (frames or 1):
        raise RecordingError(
            f"the signal file is truncated: it holds {present:,} samples per lead"
            + (f" of the {frames:,} that its header declares" if frames else "")
            + "; copy it again"
        )
    frames = frames or present
    if dtype := _ARRAY_FORMATS.get(format_):
        return np.frombuffer(data, dtype, frames * width, offset).reshape(frames, width)
    return _unpack(memoryview(data)[offset:], format_, frames * width).reshape(frames, width)


def _check_matlab_layout(data: bytes, offset: int, width: int) -> None:
    """Saving a record again from MATLAB or SciPy changes its layout under an unchanged header."""
    if offset != _MATLAB_HEADER_BYTES or len(data) < offset:
        return
    element_type, rows = struct.unpack_from("<2i", data)
    if rows and (element_type not in _MATLAB_INTEGER_TYPES or rows != width):
        raise RecordingError(
            "the .mat file is not the version 4 matrix of integers, with a row per lead, that its "
            "header describes; use the record's original .mat file"
        )


def _unpack(data: memoryview, format_: int, count: int) -> Ints:
    """Have wfdb decode packed samples, which it reads only from disk, as one long signal."""
    import wfdb

    with tempfile.TemporaryDirectory(prefix="ekgmorph-") as folder:
        Path(folder, "packed.dat").write_bytes(data)
        Path(folder, "packed.hea").write_text(f"packed 1 1 {count}\npacked.dat {format_}\n")
        with silenced("wfdb", "WFDB"):
            record = wfdb.read_record(
                Path(folder, "packed"), layout="uniform", kind="digital", resolution=32
            )
    return np.asarray(record.signals.values)
