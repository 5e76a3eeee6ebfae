"""Jobs as `google.longrunning` operations."""

import asyncio
import contextlib
import re

from google.longrunning import operations_pb2, operations_pb2_grpc
from google.protobuf import empty_pb2
from google.rpc import code_pb2

from ekgmorph.errors import InputError
from ekgmorph.jobs.records import JobRecord
from ekgmorph.v1 import service_pb2
from ekgmorph.wire.options import pack_options
from ekgmorph_services.access import CALLER, Context
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.guard import concerning

_USUAL_PAGE = 50
_LARGEST_PAGE = 500
_USUAL_WAIT_S = 60


async def own_job(dispatcher: Dispatcher, name: str) -> JobRecord:
    """The job that an operation's name stands for, if it is this caller's."""
    return await asyncio.to_thread(dispatcher.ledger.job, concerning(name), CALLER.get().name)


def as_operation(record: JobRecord) -> operations_pb2.Operation:
    job = service_pb2.Job(
        state=service_pb2.Job.State.Value(f"STATE_{record.state.upper()}"),
        options=pack_options(record.plan.options, record.plan.model_digest),
        inputs=record.inputs,
        finished_inputs=record.finished_inputs,
        counts={name: service_pb2.Job.Counts(by_status=n) for name, n in record.counts.items()},
    )
    job.create_time.FromMilliseconds(round(1000 * record.created_s))
    operation = operations_pb2.Operation(
        name=f"operations/{record.id}", done=record.state != "running"
    )
    operation.metadata.Pack(job)
    if record.state == "done":
        operation.response.Pack(job)
    elif record.state == "cancelled":
        operation.error.code = code_pb2.CANCELLED
        operation.error.message = "the job was cancelled"
    return operation


class Operations(operations_pb2_grpc.OperationsServicer):  # type: ignore[misc]
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._ledger = dispatcher.ledger

    async def GetOperation(
        self, request: operations_pb2.GetOperationRequest, context: Context
    ) -> operations_pb2.Operation:
        return as_operation(await own_job(self._dispatcher, request.name))

    async def ListOperations(
        self, request: operations_pb2.ListOperationsRequest, context: Context
    ) -> operations_pb2.ListOperationsResponse:
        if request.filter:
            raise InputError("jobs cannot be filtered; leave `filter` empty")
        if request.page_size < 0:
            raise InputError(f"page_size is {request.page_size}; use 0 to {_LARGEST_PAGE}")
        if not (token := re.fullmatch(r"|(\d{1,16})-([0-9a-f]{32})", request.page_token)):
            raise InputError("page_token is not valid; give the last page's next_page_token")
        size = min(request.page_size or _USUAL_PAGE, _LARGEST_PAGE)
        after = (int(token[1]), token[2]) if token[0] else None
        records = await asyncio.to_thread(self._ledger.jobs, CALLER.get().name, size + 1, after)
        page = operations_pb2.ListOperationsResponse(operations=map(as_operation, records[:size]))
        if len(records) > size:
            last = records[size - 1]
            page.next_page_token = f"{round(1000 * last.created_s)}-{last.id}"
        return page

    async def WaitOperation(
        self, request: operations_pb2.WaitOperationRequest, context: Context
    ) -> operations_pb2.Operation:
        patience = (
            request.timeout.ToNanoseconds() / 1e9 if request.HasField("timeout") else _USUAL_WAIT_S
        )
        latest = await own_job(self._dispatcher, request.name)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                async for record in self._dispatcher.states(latest.id, CALLER.get().name):
                    latest = record
        return as_operation(latest)

    async def CancelOperation(
        self, request: operations_pb2.CancelOperationRequest, context: Context
    ) -> empty_pb2.Empty:
        job = await own_job(self._dispatcher, request.name)
        await asyncio.to_thread(self._ledger.cancel, job.id)
        return empty_pb2.Empty()

    async def DeleteOperation(
        self, request: operations_pb2.DeleteOperationRequest, context: Context
    ) -> empty_pb2.Empty:
        job = await own_job(self._dispatcher, request.name)
        await self._dispatcher.delete(job.id)
        return empty_pb2.Empty()
