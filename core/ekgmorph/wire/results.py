"""Morphs and their summaries as messages."""

import math
from typing import Any

import numpy as np

from ekgmorph.model.executor import Graph
from ekgmorph.morph.polylines import Polylines
from ekgmorph.morph.stepping import STATUSES
from ekgmorph.morph.summary import Summary
from ekgmorph.results.morphs import Morphs, Origin
from ekgmorph.v1 import data_pb2
from ekgmorph.wire.basics import (
    MAX_EXPLAINED,
    USUAL_MESSAGE_BYTES,
    pack_rows,
    pack_tensor,
    unpack_rows,
    unpack_strips,
    unpack_tensor,
)

_STATUS_NUMBERS = {status: data_pb2.Status.Value(f"STATUS_{status.upper()}") for status in STATUSES}
_STATUS_NAMES = {number: status for status, number in _STATUS_NUMBERS.items()}
_SUMMARY_ARRAYS = ("mean", "std", "eigenvalues", "components")


def pack_morphs(
    morphs: Morphs,
    message: data_pb2.Trajectories,
    *,
    as_frames: bool = False,
    lines: Polylines | None = None,
) -> data_pb2.Trajectories:
    """`lines` stand for the morphs' latents."""
    message.outcome = morphs.outcome
    message.model_digest = morphs.origin.model_digest
    message.devices[:] = morphs.devices
    message.rows.extend(pack_rows(morphs.rows))
    message.status[:] = [_STATUS_NUMBERS[status] for status in morphs.status.tolist()]
    tensors: dict[str, Any] = {"scores": morphs.scores, "targets": morphs.targets}
    if as_frames:
        tensors["frames"] = np.asarray(morphs.frames)
    elif lines and len(lines.points) < lines.places.size:
        tensors |= {"starts": morphs.starts, "points": lines.points, "places": lines.places}
    else:
        latents = lines.latents() if lines else morphs.latents
        tensors |= {"starts": morphs.starts, "latents": latents}
    for name, tensor in tensors.items():
        pack_tensor(tensor, getattr(message, name))
    if morphs.strips.shape[1]:
        pack_tensor(morphs.strips, message.strips)
    return message


def unpack_morphs(message: data_pb2.Trajectories, origin: Origin, decoder: Graph) -> Morphs:
    """From a message in any view but that of frames."""
    if message.HasField("latents"):
        latents = unpack_tensor(message.latents)
    else:
        latents = Polylines(unpack_tensor(message.points), unpack_tensor(message.places)).latents()
    return Morphs(
        origin,
        decoder,
        unpack_rows(message.rows),
        unpack_tensor(message.starts),
        latents,
        unpack_tensor(message.scores),
        unpack_tensor(message.targets),
        np.array([_STATUS_NAMES[number] for number in message.status], str),
        unpack_strips(message.strips, len(message.rows)),
        tuple(message.devices),
    )


def explained_at_once(morphs: Morphs) -> int:
    """How many morphs' evidence fits a message, and their strips a request."""
    row_bytes = 8 * math.prod(morphs.spec.shape) + morphs.strips.shape[1] + 2048
    return max(1, min(MAX_EXPLAINED, USUAL_MESSAGE_BYTES // row_bytes))


def pack_summary(summary: Summary) -> data_pb2.Summary:
    message = data_pb2.Summary(count=summary.count, status_counts=summary.statuses)
    for name in _SUMMARY_ARRAYS:
        pack_tensor(getattr(summary, name), getattr(message, name))
    return message


def unpack_summary(message: data_pb2.Summary) -> Summary:
    statuses = {status: message.status_counts[status] for status in STATUSES}
    arrays = (unpack_tensor(getattr(message, name)) for name in _SUMMARY_ARRAYS)
    return Summary(message.count, statuses, *arrays)
