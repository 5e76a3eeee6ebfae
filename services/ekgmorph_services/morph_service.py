"""The calls of `ekgmorph.v1.MorphService`."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterator

from google.longrunning import operations_pb2

from ekgmorph import __version__
from ekgmorph.errors import (
    InputError,
    JobStateError,
)
from ekgmorph.jobs.overview import take_overview
from ekgmorph.jobs.records import JobRecord
from ekgmorph.logs import fields
from ekgmorph.morph.summary import SummaryBuilder
from ekgmorph.results.plan import pick_outcome
from ekgmorph.v1 import data_pb2, service_pb2, service_pb2_grpc
from ekgmorph.wire.basics import USUAL_MESSAGE_BYTES
from ekgmorph.wire.inputs import is_one_morph
from ekgmorph.wire.results import pack_summary
from ekgmorph_services import answers
from ekgmorph_services.access import CALLER, Context
from ekgmorph_services.catalogue import Catalogue, describe
from ekgmorph_services.delivery import (
    Delivery,
    checked_view,
    leading_components,
    parse_cursor,
)
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.guard import concerning
from ekgmorph_services.operations import as_operation, own_job
from ekgmorph_services.pooling import CallPools
from ekgmorph_services.submission import call_results, start_call, submit_job

_USUAL_COMPONENTS = 16

log = logging.getLogger(__name__)


class MorphService(service_pb2_grpc.MorphServiceServicer):
    def __init__(self, dispatcher: Dispatcher, catalogue: Catalogue) -> None:
        self._dispatcher = dispatcher
        self._catalogue = catalogue
        self._pools = CallPools(dispatcher)

    async def GetServer(
        self, request: service_pb2.GetServerRequest, context: Context
    ) -> service_pb2.Server:
        return service_pb2.Server(version=__version__, archive_roots=CALLER.get().roots)

    async def GetOverview(
        self, request: service_pb2.GetOverviewRequest, context: Context
    ) -> service_pb2.Overview:
        return await asyncio.to_thread(take_overview, self._dispatcher.ledger, CALLER.get().name)

    async def ListModels(
        self, request: service_pb2.ListModelsRequest, context: Context
    ) -> service_pb2.ListModelsResponse:
        return service_pb2.ListModelsResponse(models=map(describe, self._catalogue.served))

    async def GetModel(
        self, request: service_pb2.GetModelRequest, context: Context
    ) -> service_pb2.Model:
        return describe(await self._catalogue.find(request.model))

    async def StreamDecoder(
        self, request: service_pb2.GetModelRequest, context: Context
    ) -> AsyncIterator[service_pb2.FilePiece]:
        content = (await self._catalogue.find(request.model)).cpu_decoder.serialized
        for first in range(0, len(content), USUAL_MESSAGE_BYTES):
            yield service_pb2.FilePiece(content=content[first : first + USUAL_MESSAGE_BYTES])

    async def Predict(
        self, request: service_pb2.PredictRequest, context: Context
    ) -> service_pb2.PredictResponse:
        networks = await self._catalogue.find(request.model)
        return await asyncio.to_thread(
            answers.predict, networks, request.inputs, CALLER.get().roots
        )

    async def Explain(
        self, request: service_pb2.ExplainRequest, context: Context
    ) -> data_pb2.Evidence:
        networks = await self._catalogue.find(request.morphs.model_digest or request.options.model)
        return await asyncio.to_thread(answers.evidence, networks, request)

    async def Morph(
        self, request: service_pb2.MorphRequest, context: Context
    ) -> AsyncIterator[data_pb2.Trajectories]:
        dispatcher, view = self._dispatcher, checked_view(request.view)
        networks = await self._catalogue.find(request.options.model)
        if pooled := await self._pools.morph(networks, request, view):
            for message in pooled:
                yield message
            return
        job = await start_call(dispatcher, networks, request.options, request.inputs)
        concerning(job.id)
        delivery = Delivery(dispatcher.store, networks, job.order.plan, view)
        async with contextlib.aclosing(call_results(dispatcher, job)) as results:
            async for committed in results:
                async for message in _on_thread(
                    delivery.messages(committed, delivery.plan.outcomes)
                ):
                    yield message

    async def MorphOne(
        self, request: service_pb2.MorphRequest, context: Context
    ) -> data_pb2.Trajectories:
        if not is_one_morph(request):
            raise InputError("MorphOne gives one morph, for one outcome; for more, call Morph")
        first, *more = [message async for message in self.Morph(request, context)]
        if more or len(first.rows) > 1:
            raise InputError("the file holds many recordings; call Morph")
        return first

    async def SubmitJob(
        self, request_iterator: AsyncIterator[service_pb2.SubmitJobRequest], context: Context
    ) -> operations_pb2.Operation:
        job = await submit_job(self._dispatcher, self._catalogue, aiter(request_iterator))
        record = await own_job(self._dispatcher, job)
        log.info("accepted a job", extra=fields(job=job, inputs=record.inputs))
        return as_operation(record)

    async def WatchJob(
        self, request: service_pb2.WatchJobRequest, context: Context
    ) -> AsyncIterator[operations_pb2.Operation]:
        async for record in self._dispatcher.states(concerning(request.name), CALLER.get().name):
            yield as_operation(record)

    async def StreamTrajectories(
        self, request: service_pb2.StreamTrajectoriesRequest, context: Context
    ) -> AsyncIterator[data_pb2.Trajectories]:
        record = await own_job(self._dispatcher, request.name)
        outcome = pick_outcome(record.plan.outcomes, request.outcome)
        first, row = parse_cursor(request.cursor)
        delivery = await self._delivery(record, checked_view(request.view))
        async for committed in self._dispatcher.results(record.id, first, record.inputs):
            async for message in _on_thread(delivery.messages(committed, [outcome], row)):
                yield message
            row = 0

    async def GetSummary(
        self, request: service_pb2.GetSummaryRequest, context: Context
    ) -> data_pb2.Summary:
        record = await own_job(self._dispatcher, request.name)
        outcome = pick_outcome(record.plan.outcomes, request.outcome)
        if record.state != "done":
            raise JobStateError(
                f"job {record.id} is {record.state}; only a finished job has a summary"
            )
        delivery = await self._delivery(record)
        builder = SummaryBuilder(delivery.networks.manifest.shape)
        async for committed in self._dispatcher.results(record.id, 0, record.inputs):
            (morphs,) = await asyncio.to_thread(delivery.morphs, committed, [outcome])
            await asyncio.to_thread(builder.add, morphs.frames, morphs.status)
        wanted = request.components if request.HasField("components") else _USUAL_COMPONENTS
        return pack_summary(leading_components(await asyncio.to_thread(builder.build), wanted))

    async def _delivery(self, record: JobRecord, view: int = service_pb2.VIEW_LINES) -> Delivery:
        networks = await self._catalogue.find(record.plan.model_digest)
        return Delivery(self._dispatcher.store, networks, record.plan, view)


async def _on_thread(
    messages: Iterator[data_pb2.Trajectories],
) -> AsyncIterator[data_pb2.Trajectories]:
    while message := await asyncio.to_thread(next, messages, None):
        yield message
