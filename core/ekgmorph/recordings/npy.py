"""NumPy .npy arrays, which state no rate, unit or leads."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.privacy import silenced
from ekgmorph.recordings.recording import Recording, check_layout
from ekgmorph.recordings.supplied import Supplied, unstated


def read_recordings(data: bytes, supplied: Supplied, id: str) -> list[Recording]:
    """One recording from `[leads, samples]`, or n from `[n, leads, samples]`, with ids `id#i`."""
    array = np.atleast_2d(_array(data))
    rate_hz, millivolts, leads = supplied.rate_hz, supplied.millivolts, supplied.leads
    if rate_hz is None or millivolts is None or leads is None:
        raise unstated(rate=rate_hz is None, unit=millivolts is None, leads=leads is None)
    check_layout(array.shape[-2:], len(leads))
    with np.errstate(over="ignore", invalid="ignore"):
        signal = np.multiply(array, millivolts, dtype=np.float32, order="C")
    if signal.ndim == 2:
        return [Recording(signal, leads, rate_hz, id)]
    return [Recording(one, leads, rate_hz, f"{id}#{i}") for i, one in enumerate(signal)]


def _array(data: bytes) -> NDArray[Any]:
    """Unlike np.load, this allocates nothing on the header's word."""
    stream = io.BytesIO(data)
    with silenced("numpy", "NumPy .npy"):
        if npy_format.read_magic(stream) == (1, 0):
            shape, fortran_order, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, fortran_order, dtype = npy_format.read_array_header_2_0(stream)
    if dtype.kind not in "iuf":
        raise RecordingError(
            f"the array holds {dtype.name} values (pickles are never loaded); save real numbers"
        )
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise RecordingError(
            f"the array has shape {shape}; save [leads, samples] or [n, leads, samples]"
        )
    if len(data) - stream.tell() < math.prod(shape) * dtype.itemsize:
        raise RecordingError(f"the array of shape {shape} is truncated; copy or save it again")
    values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")
