"""Beats and recordings as messages."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from ekgmorph.archives.access import read_under_roots
from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import check_spec
from ekgmorph.beats.rows import BeatRows, Cutting, Row, rows_of_array
from ekgmorph.beats.sources import ReadOptions, RecordingFile, Source
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.recordings.recording import Recording
from ekgmorph.spec import BeatSpec
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.basics import (
    MAX_MESSAGE_BYTES,
    pack_rows,
    pack_spec,
    pack_tensor,
    unpack_rows,
    unpack_spec,
    unpack_strips,
    unpack_tensor,
)

MAX_UPLOAD_BYTES = MAX_MESSAGE_BYTES - 4 * 2**20


def pack_beats(
    signal: Floats,
    rows: Sequence[Row] = (),
    spec: BeatSpec | None = None,
    strips: Floats | None = None,
) -> data_pb2.Inputs:
    message = data_pb2.Inputs()
    pack_tensor(signal, message.beats.signal)
    message.beats.rows.extend(pack_rows(rows))
    if strips is not None and strips.size:
        pack_tensor(strips, message.beats.strips)
    if spec:
        message.beats.spec.CopyFrom(pack_spec(spec))
    return message


def unpack_beats(message: data_pb2.Beats, cutting: Cutting, first_input: int) -> BeatRows:
    if message.HasField("spec"):
        check_spec(unpack_spec(message.spec), cutting.spec)
    signal = unpack_tensor(message.signal)
    strips = unpack_strips(message.strips, len(signal))
    return rows_of_array(signal, cutting, unpack_rows(message.rows), strips, first_input)


def is_one_morph(request: service_pb2.MorphRequest) -> bool:
    """Whether it asks for one outcome of one input. A NumPy file may still hold many."""
    inputs, options = request.inputs, request.options
    count = max(math.prod(inputs.beats.signal.shape[:-2]), len(inputs.recordings))
    return count <= 1 and len(options.outcomes) <= 1 and not options.every_beat


def pack_read_options(options: ReadOptions) -> data_pb2.ReadOptions:
    return data_pb2.ReadOptions(rate_hz=options.rate_hz, unit=options.unit, leads=options.leads)


def unpack_read_options(message: data_pb2.ReadOptions) -> ReadOptions:
    rate_hz = message.rate_hz if message.HasField("rate_hz") else None
    return ReadOptions(rate_hz, message.unit or None, tuple(message.leads) or None)


def pack_source(source: Source) -> data_pb2.Recording:
    """A file travels as its bytes. One that can't travel still gets its row, with the reason."""
    message = data_pb2.Recording(id=source.id)
    try:
        if isinstance(source, Recording):
            _check_upload(source.signal.nbytes)
            pack_tensor(source.signal, message.samples.signal)
            message.samples.leads[:] = source.leads
            message.samples.rate_hz = source.rate_hz
        else:
            _pack_file(source, message.file)
            message.read_options.CopyFrom(pack_read_options(source.options))
    except RecordingError as error:
        message.unreadable = str(error)
    return message


def _pack_file(source: RecordingFile, message: data_pb2.Recording.File) -> None:
    from ekgmorph.recordings.reading import gather_files

    name, files = gather_files(source.path, source.fetch)
    _check_upload(sum(map(len, files.values())))
    message.content = files.pop(name)
    # A file's own name often holds a patient's number, and the reader needs only its ending.
    message.name = f"recording{Path(name).suffix}"
    message.companions.update(files)


def _check_upload(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise RecordingError(
            f"the recording takes {size / 2**20:,.0f} MiB, and {MAX_UPLOAD_BYTES // 2**20} MiB is "
            "the most that can be sent; put it under one of the server's archive roots"
        )


def unpack_source(message: data_pb2.Recording, roots: Sequence[str]) -> Source:
    options = unpack_read_options(message.read_options)
    match message.WhichOneof("source"):
        case "samples":
            samples = message.samples
            return Recording(
                unpack_tensor(samples.signal), tuple(samples.leads), samples.rate_hz, message.id
            )
        case "file":
            files = {**message.file.companions, message.file.name: message.file.content}
            return RecordingFile(
                message.file.name, message.id, options, functools.partial(_sent, files)
            )
        case "location":
            return RecordingFile(
                message.location, message.id, options, functools.partial(read_under_roots, roots)
            )
        case "unreadable":
            return RecordingFile(
                "unreadable", message.id, options, functools.partial(_refuse, message.unreadable)
            )
    raise InputError("a recording is empty; give its samples, its file or its location")


def _sent(files: Mapping[str, bytes], name: str) -> bytes:
    for candidate in (name, name.rpartition("/")[2]):
        if candidate in files:
            return files[candidate]
    raise FileNotFoundError


def _refuse(reason: str, _name: str) -> bytes:
    raise RecordingError(reason)
