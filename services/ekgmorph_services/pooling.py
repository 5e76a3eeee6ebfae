"""Small waiting calls. Those of one caller and plan that come together share one job.

Such a job lies in Redis alone, and costs the ledger and the worker about as much as one call would.
"""

import asyncio
import contextlib
import functools
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ekgmorph.beats.rows import BeatRows, Cutting
from ekgmorph.jobs.records import NewJob, Order
from ekgmorph.model.networks import Networks
from ekgmorph.results.morphs import Morphs, join_morphs
from ekgmorph.results.plan import Plan, make_plan
from ekgmorph.v1 import service_pb2
from ekgmorph.wire.inputs import pack_beats
from ekgmorph.wire.options import unpack_options
from ekgmorph_services.access import CALLER
from ekgmorph_services.delivery import Delivery
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.guard import concerning
from ekgmorph_services.intake import beat_cost, checked_beats
from ekgmorph_services.submission import call_results

_CALL_BYTES = 64 * 2**10
_POOL_BYTES = 256 * 2**10
# With another of its kind under way, a job takes in more calls until that ends, or for this long.
_LONGEST_FILLING_S = 0.03


class _Kind(NamedTuple):
    plan: Plan
    cutting: Cutting
    weight: float


@dataclass(eq=False)
class _Pool:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    parts: list[BeatRows] = field(default_factory=list)
    beats: int = 0
    size: int = 0
    waiting: int = 0
    task: "asyncio.Task[list[Morphs]]" = field(init=False)


_Key = tuple[str, Plan]


class CallPools:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._filling: dict[_Key, _Pool] = {}
        self._under_way: defaultdict[_Key, set[asyncio.Task[list[Morphs]]]] = defaultdict(set)
        self._kind = functools.lru_cache(64)(_kind)

    async def morph(
        self, networks: Networks, request: service_pb2.MorphRequest
    ) -> list[Morphs] | None:
        """For each outcome, or None if the call is not one for a pool."""
        inputs = request.inputs
        # With recordings or a cohort, the rows that come out cannot be told from those that go in.
        is_beats = inputs.HasField("beats") and not inputs.recordings
        if not is_beats or request.options.cohort or (size := request.ByteSize()) > _CALL_BYTES:
            return None
        kind, caller = self._kind(networks, request.options.SerializeToString()), CALLER.get()
        room = int(self._dispatcher.settings.chunk_morphs / kind.weight)
        room = min(room, caller.max_job_inputs, caller.max_queued_inputs)
        beats = checked_beats(inputs.beats, kind.cutting, 0)
        if not 0 < len(beats) <= room:
            return None
        networks.strips_for(kind.plan.scored, len(beats), beats.strips)

        pool = self._filling.get(key := (caller.name, kind.plan))
        if not pool or pool.beats + len(beats) > room or pool.size + size > _POOL_BYTES:
            pool = self._filling[key] = _Pool()
            pool.task = asyncio.create_task(self._run(key, pool, networks, kind))
        own = slice(pool.beats, pool.beats + len(beats))
        pool.parts.append(beats)
        pool.beats, pool.size, pool.waiting = own.stop, pool.size + size, pool.waiting + 1
        concerning(pool.id)
        try:
            return [morphs[own] for morphs in await asyncio.shield(pool.task)]
        finally:
            pool.waiting -= 1
            if not pool.waiting:
                self._close(key, pool)
                pool.task.cancel()

    def _close(self, key: _Key, pool: _Pool) -> None:
        if self._filling.get(key) is pool:
            del self._filling[key]

    async def _run(self, key: _Key, pool: _Pool, networks: Networks, kind: _Kind) -> list[Morphs]:
        if earlier := self._under_way.get(key):
            await asyncio.wait(earlier, timeout=_LONGEST_FILLING_S, return_when="FIRST_COMPLETED")
        self._close(key, pool)
        beats = BeatRows.join(pool.parts, kind.cutting)
        inline = pack_beats(beats.signal, beats.rows, strips=beats.strips).SerializeToString()
        order = Order(kind.plan)
        job = NewJob(pool.id, key[0], order, "interactive", [len(beats)], kind.weight, inline)
        delivery = Delivery(self._dispatcher.store, networks, kind.plan)
        self._under_way[key].add(pool.task)
        try:
            async with contextlib.aclosing(call_results(self._dispatcher, job)) as results:
                parts = [delivery.morphs(own, kind.plan.outcomes) async for own in results]
        finally:
            self._under_way[key].discard(pool.task)
            if not self._under_way[key]:
                del self._under_way[key]
        return [join_morphs(pieces) for pieces in zip(*parts, strict=True)]


def _kind(networks: Networks, options: bytes) -> _Kind:
    bundle, asked = networks.bundle, unpack_options(service_pb2.MorphOptions.FromString(options))
    plan = make_plan(bundle.manifest, bundle.digest, asked)
    return _Kind(plan, plan.cutting(bundle), beat_cost(plan, networks))
