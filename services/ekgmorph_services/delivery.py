"""Committed results, as the messages and summaries that callers ask for."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ekgmorph.errors import BundleError, InputError
from ekgmorph.jobs.records import Committed
from ekgmorph.jobs.store import Store
from ekgmorph.model.networks import Networks
from ekgmorph.morph.summary import Summary
from ekgmorph.results.morphs import Morphs, Origin
from ekgmorph.results.plan import Plan
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.basics import USUAL_MESSAGE_BYTES
from ekgmorph.wire.results import pack_morphs, unpack_morphs

# Room for a row's id, flags, reason and scores.
_ROW_BYTES = 4096
_VIEWS = frozenset(service_pb2.View.values())
_LARGEST_MESSAGE_BYTES = USUAL_MESSAGE_BYTES * 7 // 4
_LARGEST_SUMMARY_BYTES = 4 * 2**20 - 4096


@dataclass(frozen=True)
class Delivery:
    """The results of one job. Its methods block."""

    store: Store
    networks: Networks
    plan: Plan
    view: int = service_pb2.VIEW_LINES

    def morphs(self, committed: Committed, outcomes: Sequence[str]) -> list[Morphs]:
        return list(map(self._unpacked, _of_outcomes(self._content(committed), outcomes)))

    def messages(
        self, committed: Committed, outcomes: Sequence[str], first_row: int = 0
    ) -> Iterator[data_pb2.Trajectories]:
        content = self._content(committed)
        is_as_stored = self.view == service_pb2.VIEW_LINES and not first_row
        for stored in _of_outcomes(content, outcomes):
            count = len(stored.rows)
            pieces: Iterable[tuple[int, data_pb2.Trajectories]] = [(count, stored)]
            fits = (
                len(content) <= _LARGEST_MESSAGE_BYTES
                or stored.ByteSize() <= _LARGEST_MESSAGE_BYTES
            )
            if not (is_as_stored and fits):
                pieces = as_messages(self._unpacked(stored), self.view, first_row)
            for sent, message in pieces:
                is_last = sent >= count
                chunk, row = committed.first + committed.count * is_last, 0 if is_last else sent
                message.cursor = f"{chunk}:{row}"
                yield message

    def _content(self, committed: Committed) -> bytes:
        try:
            return committed.inline or self.store.get(committed.key)
        except KeyError:
            raise BundleError(
                "a result of this job is no longer in the store; submit it again"
            ) from None

    def _unpacked(self, message: data_pb2.Trajectories) -> Morphs:
        origin = Origin.of(self.networks.bundle, self.plan.options.course.request(message.outcome))
        return unpack_morphs(message, origin, self.networks.cpu_decoder)


def _of_outcomes(content: bytes, outcomes: Sequence[str]) -> list[data_pb2.Trajectories]:
    stored = data_pb2.ChunkResult.FromString(content).outcomes
    return [message for message in stored if message.outcome in outcomes]


def checked_view(view: int) -> int:
    if view not in _VIEWS:
        raise InputError(f"view {view} is unknown; use VIEW_FRAMES, VIEW_LATENTS or VIEW_LINES")
    return view or service_pb2.VIEW_FRAMES


def as_messages(
    morphs: Morphs, view: int, first_row: int = 0
) -> Iterator[tuple[int, data_pb2.Trajectories]]:
    """At least one, each well within gRPC's default size limit, with the row that follows it."""
    as_frames = view == service_pb2.VIEW_FRAMES
    beat, path = math.prod(morphs.starts.shape[1:]), math.prod(morphs.latents.shape[1:])
    values = (beat * morphs.scores.shape[1] if as_frames else beat + path) + morphs.strips.shape[1]
    step = max(1, _LARGEST_MESSAGE_BYTES // (4 * values + _ROW_BYTES))
    for first in range(first_row, max(first_row + 1, len(morphs)), step):
        part = morphs if step >= len(morphs) and not first else morphs[first : first + step]
        yield first + step, pack_morphs(part, data_pb2.Trajectories(), as_frames=as_frames)


def parse_cursor(cursor: str) -> tuple[int, int]:
    """The position of the chunk to go on with, and the rows of it that were already sent."""
    if not re.fullmatch(r"|\d{1,12}:\d{1,12}", cursor):
        raise InputError(f"{cursor[:40]!r} is not a cursor; give one from a Trajectories message")
    first, _, row = cursor.partition(":")
    return int(first or 0), int(row or 0)


def leading_components(summary: Summary, wanted: int) -> Summary:
    most = _LARGEST_SUMMARY_BYTES // summary.mean.nbytes - 3
    if min(wanted, len(summary.components)) > most:
        raise InputError(f"{wanted} components don't fit in a message; ask for {most} at most")
    return summary.leading(wanted)
