"""Small waiting calls. Those of one caller and plan that come together share one job.

Such a job lies in Redis alone, and costs the ledger and the worker about as much as one call would.
"""

import asyncio
import contextlib
import functools
import math
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ekgmorph.beats.rows import BeatRows, Cutting
from ekgmorph.jobs.records import NewJob, Order
from ekgmorph.model.networks import Networks
from ekgmorph.results.morphs import Morphs, join_morphs
from ekgmorph.results.plan import Plan, make_plan
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.inputs import pack_beats
from ekgmorph.wire.options import unpack_options
from ekgmorph_services.access import CALLER
from ekgmorph_services.delivery import Delivery, as_messages
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.guard import concerning
from ekgmorph_services.intake import beat_cost, checked_beats
from ekgmorph_services.submission import call_results

_CALL_BYTES = 64 * 2**10
_POOL_BYTES = 256 * 2**10
# With another of its kind under way, a job takes in more calls until that ends, or for this long.
_LONGEST_FILLING_S = 0.03


@dataclass(frozen=True, eq=False)
class _Kind:
    networks: Networks
    plan: Plan
    cutting: Cutting
    weight: float


class _Call(NamedTuple):
    beats: data_pb2.Beats
    view: int
    answer: asyncio.Future[list[data_pb2.Trajectories]]


@dataclass(eq=False)
class _Pool:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    calls: list[_Call] = field(default_factory=list)
    beats: int = 0
    size: int = 0
    waiting: int = 0
    task: asyncio.Task[None] = field(init=False)


_Key = tuple[str, _Kind]


class CallPools:
    """A pool's calls are checked in one loop and answered in another, which halves their cost."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._filling: dict[_Key, _Pool] = {}
        self._under_way: defaultdict[_Key, set[asyncio.Task[None]]] = defaultdict(set)
        self._kind = functools.lru_cache(64)(_kind)

    async def morph(
        self, networks: Networks, request: service_pb2.MorphRequest, view: int
    ) -> list[data_pb2.Trajectories] | None:
        """None if the call is not one for a pool."""
        inputs, options = request.inputs, request.options
        # With recordings or a cohort, the rows that come out cannot be told from those that go in.
        is_beats = inputs.HasField("beats") and not inputs.recordings
        if not is_beats or options.cohort or (size := request.ByteSize()) > _CALL_BYTES:
            return None
        kind, caller = self._kind(networks, options.SerializeToString()), CALLER.get()
        room = int(self._dispatcher.settings.chunk_morphs / kind.weight)
        room = min(room, caller.max_job_inputs, caller.max_queued_inputs)
        if not 0 < (count := math.prod(inputs.beats.signal.shape[:-2][:2])) <= room:
            return None

        pool = self._filling.get(key := (caller.name, kind))
        if not pool or pool.beats + count > room or pool.size + size > _POOL_BYTES:
            pool = self._filling[key] = _Pool()
            pool.task = asyncio.create_task(self._answer(key, pool))
        pool.calls.append(call := _Call(inputs.beats, view, asyncio.Future()))
        pool.beats, pool.size, pool.waiting = pool.beats + count, pool.size + size, pool.waiting + 1
        concerning(pool.id)
        try:
            return await call.answer
        finally:
            pool.waiting -= 1
            if not pool.waiting:
                self._close(key, pool)
                pool.task.cancel()

    def _close(self, key: _Key, pool: _Pool) -> None:
        if self._filling.get(key) is pool:
            del self._filling[key]

    async def _answer(self, key: _Key, pool: _Pool) -> None:
        if earlier := self._under_way.get(key):
            await asyncio.wait(earlier, timeout=_LONGEST_FILLING_S, return_when="FIRST_COMPLETED")
        self._close(key, pool)
        try:
            if not (parts := list(_checked(pool.calls, key[1]))):
                return
            morphs = await self._run(key, pool, [beats for _, beats in parts])
            # Frames take long enough to decode that other calls would notice.
            if sum(len(beats) for call, beats in parts if call.view == service_pb2.VIEW_FRAMES) > 1:
                answers = await asyncio.to_thread(list, _divided(morphs, parts))
            else:
                answers = list(_divided(morphs, parts))
            for (call, _), messages in zip(parts, answers, strict=True):
                if not call.answer.done():
                    call.answer.set_result(messages)
        except Exception as error:
            for call in pool.calls:
                if not call.answer.done():
                    call.answer.set_exception(error)

    async def _run(self, key: _Key, pool: _Pool, parts: list[BeatRows]) -> list[Morphs]:
        caller, kind = key
        beats = BeatRows.join(parts, kind.cutting)
        inline = pack_beats(beats.signal, beats.rows, strips=beats.strips).SerializeToString()
        order = Order(kind.plan)
        job = NewJob(pool.id, caller, order, "interactive", [len(beats)], kind.weight, inline)
        delivery = Delivery(self._dispatcher.store, kind.networks, kind.plan)
        self._under_way[key].add(pool.task)
        try:
            async with contextlib.aclosing(call_results(self._dispatcher, job)) as results:
                chunks = [delivery.morphs(own, kind.plan.outcomes) async for own in results]
        finally:
            self._under_way[key].discard(pool.task)
            if not self._under_way[key]:
                del self._under_way[key]
        return chunks[0] if len(chunks) == 1 else list(map(join_morphs, zip(*chunks, strict=True)))


def _checked(calls: list[_Call], kind: _Kind) -> Iterator[tuple[_Call, BeatRows]]:
    """Those that still wait. One with bad beats is refused here, alone."""
    for call in calls:
        if call.answer.done():
            continue
        try:
            beats = checked_beats(call.beats, kind.cutting, 0)
            kind.networks.strips_for(kind.plan.scored, len(beats), beats.strips)
        except Exception as error:
            call.answer.set_exception(error)
        else:
            yield call, beats


def _divided(
    outcomes: list[Morphs], parts: list[tuple[_Call, BeatRows]]
) -> Iterator[list[data_pb2.Trajectories]]:
    first = 0
    for call, beats in parts:
        own = slice(first, first := first + len(beats))
        yield [sent for morphs in outcomes for _, sent in as_messages(morphs[own], call.view)]


def _kind(networks: Networks, options: bytes) -> _Kind:
    bundle, asked = networks.bundle, unpack_options(service_pb2.MorphOptions.FromString(options))
    plan = make_plan(bundle.manifest, bundle.digest, asked)
    return _Kind(networks, plan, plan.cutting(bundle), beat_cost(plan, networks))
