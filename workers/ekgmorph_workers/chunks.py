"""Morphing claimed chunks: small ones of the same plan go through the engine as one batch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ekgmorph.beats.collection import rows_of_sources
from ekgmorph.beats.rows import BeatRows, Cutting, Numbered, Row, with_flags
from ekgmorph.beats.sources import Source
from ekgmorph.jobs.records import Chunk
from ekgmorph.jobs.store import Store, input_key
from ekgmorph.model.networks import Networks
from ekgmorph.results.morphs import morph_along_lines
from ekgmorph.v1 import data_pb2
from ekgmorph.wire.basics import unpack_rows, unpack_strips, unpack_tensor
from ekgmorph.wire.inputs import unpack_source
from ekgmorph.wire.results import pack_morphs

# A worker can die for reasons of its own, so an input gets the benefit of a few doubts.
MOST_ATTEMPTS = 4


class Finished(NamedTuple):
    """A serialized `ChunkResult`, and how many of its rows have each `outcome:status`."""

    content: bytes
    counts: Counter[str]


def morph_chunks(
    chunks: Sequence[Chunk], networks: Networks, store: Store, before_step: Callable[[], None]
) -> list[Finished]:
    plan = chunks[0].order.plan
    cutting = plan.cutting(networks.bundle)
    selections = [
        plan.select(networks, _beats_of(chunk, cutting, store, before_step)) for chunk in chunks
    ]
    results = [data_pb2.ChunkResult() for _ in chunks]
    counts: list[Counter[str]] = [Counter() for _ in chunks]
    for request, parts in zip(plan.requests, zip(*selections, strict=True), strict=True):
        beats = BeatRows.join(parts, cutting)
        merged, lines = morph_along_lines(networks, beats, request, before_step)
        ends = np.cumsum([len(part) for part in parts])
        for part, end, result, counted in zip(parts, ends, results, counts, strict=True):
            rows = slice(end - len(part), end)
            own = merged if len(parts) == 1 else merged[rows]
            pack_morphs(own, result.outcomes.add(), lines=lines.rows(rows))
            for status, count in Counter(own.status.tolist()).items():
                counted[f"{request.outcome}:{status}"] = count
    return [
        Finished(r.SerializeToString(), counted) for r, counted in zip(results, counts, strict=True)
    ]


def _beats_of(
    chunk: Chunk, cutting: Cutting, store: Store, before_step: Callable[[], None]
) -> BeatRows:
    positions = range(chunk.first, chunk.first + chunk.count)
    try:
        inputs = data_pb2.Inputs.FromString(
            chunk.inline or store.get(input_key(chunk.job, chunk.blob))
        )
    except KeyError:
        reason = "the input is no longer in the server's store; submit it again"
        return BeatRows.failed([Row(str(at), at, reason=reason) for at in positions], cutting)

    own = slice(chunk.first - chunk.blob, chunk.first - chunk.blob + chunk.count)
    recordings = inputs.recordings[own]
    named = [Row(one.id, at) for one, at in zip(recordings, positions, strict=False)]
    rows = named or unpack_rows(inputs.beats.rows[own]) or Numbered(positions)
    if chunk.failed_attempts >= MOST_ATTEMPTS:
        reason = (
            f"this input crashed or broke a worker {MOST_ATTEMPTS} times; see the workers' logs"
        )
        return BeatRows.failed([row._replace(reason=reason) for row in rows], cutting)
    if not recordings:
        signal = unpack_tensor(inputs.beats.signal)
        strips = unpack_strips(inputs.beats.strips, len(signal))
        return with_flags(BeatRows(rows, signal[own], strips[own]), cutting.spec)

    def sources() -> Iterator[Source]:
        for recording in recordings:
            before_step()
            yield unpack_source(recording, chunk.order.roots)

    return rows_of_sources(sources(), cutting, chunk.first)
