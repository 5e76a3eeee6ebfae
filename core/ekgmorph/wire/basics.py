"""Tensors, rows and specs as messages."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import Row
from ekgmorph.errors import InputError
from ekgmorph.spec import BeatSpec
from ekgmorph.v1 import data_pb2

# The largest message that the server takes. It sends none above gRPC's default limit of 4 MiB.
MAX_MESSAGE_BYTES = 64 * 2**20
USUAL_MESSAGE_BYTES = 2 * 2**20
MAX_CALL_INPUTS = 1024
MAX_EXPLAINED = 256
MAX_PATTERNS = 1000

_DTYPES: dict[int, np.dtype[Any]] = {
    data_pb2.Tensor.TYPE_UNSPECIFIED: np.dtype("<f4"),
    data_pb2.Tensor.TYPE_FLOAT32: np.dtype("<f4"),
    data_pb2.Tensor.TYPE_FLOAT64: np.dtype("<f8"),
}


def pack_tensor(array: Floats, message: data_pb2.Tensor) -> None:
    """Fills `message` in place, since building one and assigning it would copy the data twice."""
    message.type = message.TYPE_FLOAT64 if array.itemsize == 8 else message.TYPE_FLOAT32
    message.shape[:] = array.shape
    message.data = array.astype(_DTYPES[message.type], copy=False).tobytes()


def unpack_tensor(message: data_pb2.Tensor) -> Floats:
    if message.type not in _DTYPES:
        raise InputError(f"a tensor has the unknown type {message.type}; use TYPE_FLOAT32")
    dtype, shape, data = _DTYPES[message.type], list(message.shape), message.data
    if not 0 < len(shape) <= 4 or math.prod(max(1, size) for size in shape) > 2**28:
        raise InputError(
            f"a tensor has the shape {shape[:8]}; give 1 to 4 sizes, for at most 2^28 values"
        )
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise InputError(
            f"a {dtype.name} tensor of shape {shape} needs {math.prod(shape) * dtype.itemsize:,} "
            f"bytes but has {len(data):,}; check its shape and type"
        )
    return np.frombuffer(data, dtype).reshape(shape)


def unpack_strips(message: data_pb2.Tensor, count: int) -> Floats:
    """They are left out when there are none."""
    return unpack_tensor(message) if message.shape else np.empty((count, 0), np.float32)


def pack_rows(rows: Iterable[Row]) -> list[data_pb2.Row]:
    return [
        data_pb2.Row(id=row.id, input=row.input, beat=row.beat, flags=row.flags, reason=row.reason)
        for row in rows
    ]


def unpack_rows(rows: Iterable[data_pb2.Row]) -> list[Row]:
    return [
        Row(
            row.id,
            row.input,
            row.beat if row.HasField("beat") else None,
            tuple(row.flags),
            row.reason,
        )
        for row in rows
    ]


def pack_spec(spec: BeatSpec) -> data_pb2.BeatSpec:
    return data_pb2.BeatSpec(
        leads=spec.leads, rate_hz=spec.rate_hz, samples=spec.samples, anchor=spec.anchor
    )


def unpack_spec(message: data_pb2.BeatSpec) -> BeatSpec:
    return BeatSpec(tuple(message.leads), message.rate_hz, message.samples, message.anchor)
