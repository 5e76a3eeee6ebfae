"""The fields of a WFDB header that say where the samples are and what they mean.

The wfdb package would follow a header to URLs and along its search path, and fills in a rate and
a gain that the header lacks, so it is never shown a user's header.
"""

import math
import re
from typing import NamedTuple

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.limits import check_size

MAX_HEADER_BYTES = 2**20

_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?"
_RECORD_LINE = re.compile(
    r"[^\s/]+(?P<segments>/\d+)?\s+(?P<signals>\d{1,9})"
    rf"(?:\s+(?P<rate>{_NUMBER})(?:/\S+)?(?:\s+(?P<frames>\d{{1,15}})(?:\s.*)?)?)?",
    re.ASCII,
)
_SIGNAL_LINE = re.compile(
    r"(?P<file>\S+)\s+(?P<format>\d{1,3})"
    r"(?:x(?P<per_frame>\d{1,6}))?(?::(?P<skew>\d{1,9}))?(?:\+(?P<offset>\d{1,12}))?"
    rf"(?:\s+(?P<gain>{_NUMBER})(?:\((?P<baseline>-?\d{{1,18}})\))?(?:/(?P<unit>\S*))?"
    # Then resolution, zero, first value, checksum, block size and description.
    r"(?:\s+\d+(?:\s+(?P<zero>-?\d{1,18})(?:\s+-?\d+){0,3})?"
    r"(?:\s+(?P<name>\S.*))?)?)?",
    re.ASCII,
)
_PLAIN_NAME = re.compile(r"[^./\\:~\x00-\x1f-][^/\\:\x00-\x1f]*")


class SignalLine(NamedTuple):
    """A `gain` of 0 marks an uncalibrated signal."""

    file: str
    format: int
    per_frame: int
    skew: int
    offset: int
    gain: float
    baseline: int
    unit: str
    name: str


class Header(NamedTuple):
    rate_hz: float | None
    frames: int | None
    signals: list[SignalLine]


def parse_header(data: bytes) -> Header:
    check_size(len(data), MAX_HEADER_BYTES)
    stripped = map(str.strip, data.decode("utf-8-sig", "surrogateescape").splitlines())
    lines = [(n, line) for n, line in enumerate(stripped, 1) if line and not line.startswith("#")]
    number, line = lines[0] if lines else (1, "")
    if not (record := _RECORD_LINE.fullmatch(line)):
        raise _malformed(number, "a name, the number of signals, the rate and the length")
    if record["segments"]:
        raise RecordingError(
            "this is a multi-segment WFDB record, which is not supported; "
            "give the header of one of its segments"
        )
    if len(lines) - 1 != int(record["signals"]):
        raise RecordingError(
            f"the WFDB header is malformed or truncated: it declares {record['signals']} signals "
            f"and describes {len(lines) - 1}; correct it or copy it again"
        )
    return Header(
        float(record["rate"]) if record["rate"] else None,
        int(record["frames"] or 0) or None,
        [_signal_line(number, line) for number, line in lines[1:]],
    )


def _signal_line(number: int, line: str) -> SignalLine:
    fields = _SIGNAL_LINE.fullmatch(line)
    if not fields or not math.isfinite(gain := float(fields["gain"] or 0)):
        raise _malformed(number, "a file, a format, a gain, five integers and a lead's name")
    if not _PLAIN_NAME.fullmatch(fields["file"]):
        raise RecordingError(
            f"line {number} of the WFDB header names a signal file that is not a plain file name; "
            "put the signal file beside the header, and name it without a folder or URL"
        )
    return SignalLine(
        file=fields["file"],
        format=int(fields["format"]),
        per_frame=int(fields["per_frame"] or 1) or 1,
        skew=int(fields["skew"] or 0),
        offset=int(fields["offset"] or 0),
        gain=gain,
        baseline=int(fields["baseline"] or fields["zero"] or 0),
        # The format defines millivolts as the unit of a gain that names none.
        unit=(fields["unit"] or "mV") if gain else "",
        name=fields["name"] or "",
    )


def _malformed(number: int, expected: str) -> RecordingError:
    return RecordingError(
        f"the WFDB header is malformed: line {number} should hold {expected}; correct that line"
    )
