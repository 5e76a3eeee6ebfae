"""From a caller's request to a job in the ledger."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Iterable

from ekgmorph.errors import DeadlineError, InputError, NotFoundError, UnavailableError
from ekgmorph.jobs.records import Committed, NewJob, Order, Room
from ekgmorph.jobs.store import input_key
from ekgmorph.jobs.transitions import CALL_LIFETIME_S
from ekgmorph.model.networks import Networks
from ekgmorph.results.plan import make_plan
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.basics import MAX_CALL_INPUTS
from ekgmorph.wire.options import unpack_options
from ekgmorph_services.access import CALLER
from ekgmorph_services.catalogue import Catalogue
from ekgmorph_services.dispatch import Dispatcher, wait_for_change
from ekgmorph_services.intake import Blob, Intake

_MAX_REQUEST_ID_CHARACTERS = 128
_ORDER_OF_PARTS = "send `start`, then inputs or archives, then `finish`"


class Submission:
    """One job on its way in. Files are written only after the ledger knows to clean them up."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        networks: Networks,
        options: service_pb2.MorphOptions,
        most_inputs: int | None = None,
    ) -> None:
        settings, bundle = dispatcher.settings, networks.bundle
        plan = make_plan(bundle.manifest, bundle.digest, unpack_options(options))
        self.id = uuid.uuid4().hex
        self.caller = caller = CALLER.get()
        self.order = Order(plan, caller.roots)
        self.intake = Intake(
            plan,
            networks,
            self.order.roots,
            settings.chunk_morphs,
            most_inputs,
            min(caller.max_job_inputs, caller.max_queued_inputs),
        )
        self._dispatcher = dispatcher
        self._has_files = False
        self._abandoned = False
        self._writing: asyncio.Task[None] | None = None

    async def store_behind(self, blobs: Iterable[Blob]) -> None:
        """Returns once they are checked: the next message comes in while they are written."""
        checked = await asyncio.to_thread(list, blobs)
        await self._caught_up()
        self._writing = asyncio.create_task(self._write(checked))

    async def store(self, blobs: Iterable[Blob]) -> None:
        await self._caught_up()
        await self._write(blobs)

    async def _caught_up(self) -> None:
        if self._writing:
            await asyncio.shield(self._writing)

    async def _write(self, blobs: Iterable[Blob]) -> None:
        """`blobs` is consumed on a thread, since making them may list a whole archive."""

        def write() -> None:
            for blob in blobs:
                if self._abandoned:
                    return
                self._dispatcher.ledger.hold_upload(self.id, is_new=not self._has_files)
                self._has_files = True
                self._dispatcher.store.put(input_key(self.id, blob.first), blob.content)

        await asyncio.to_thread(write)

    def abandon(self) -> None:
        def discard(writing: asyncio.Task[None] | None = None) -> None:
            if writing and not writing.cancelled():
                writing.exception()  # seen, so that asyncio doesn't log it
            self._dispatcher.discard_later(self.id)

        self._abandoned = True
        if self._writing:  # a file written after the sweep would be left behind
            self._writing.add_done_callback(discard)
        else:
            discard()


def callers_room(dispatcher: Dispatcher) -> Room:
    return Room(dispatcher.settings.max_queued_chunks, CALLER.get().max_queued_inputs)


async def start_call(
    dispatcher: Dispatcher,
    networks: Networks,
    options: service_pb2.MorphOptions,
    inputs: data_pb2.Inputs,
) -> NewJob:
    """A waiting call's job, with its inputs in the store, ready for the ledger."""
    submission = Submission(dispatcher, networks, options, MAX_CALL_INPUTS)
    intake = submission.intake
    blobs = await asyncio.to_thread(lambda: [*intake.add_inputs(inputs), *intake.finish()])
    try:
        await submission.store(blobs)
    except BaseException:
        submission.abandon()
        raise
    about = submission.id, submission.caller.name, submission.order
    return NewJob(*about, "interactive", intake.chunk_sizes, intake.weight)


async def call_results(dispatcher: Dispatcher, job: NewJob) -> AsyncGenerator[Committed, None]:
    """Put a waiting call's job in the ledger, give its results, and discard it."""
    started = time.monotonic()
    creating = asyncio.create_task(dispatcher.create(job, callers_room(dispatcher)))
    try:
        with dispatcher.changes(job.id) as changed:
            await asyncio.shield(creating)
            await wait_for_change(changed)  # an earlier look would find nothing
        async for committed in dispatcher.results(job.id, 0, sum(job.chunk_sizes)):
            yield committed
    except NotFoundError:
        if time.monotonic() - started < CALL_LIFETIME_S:
            raise UnavailableError("Redis lost this call; retry it") from None
        raise DeadlineError(f"no worker answered in {CALL_LIFETIME_S} s; start one") from None
    finally:
        # A call that is cancelled at once could otherwise be discarded before it was made.
        creating.add_done_callback(lambda _: dispatcher.discard_later(job))


async def submit_job(
    dispatcher: Dispatcher, catalogue: Catalogue, parts: AsyncIterator[service_pb2.SubmitJobRequest]
) -> str:
    """The job's id, once the job is on disk."""
    first = await anext(parts, None)
    if first is None or not first.HasField("start"):
        raise InputError(f"the stream has no `start`; {_ORDER_OF_PARTS}")
    options, request_id = first.start.options, first.start.request_id
    if len(request_id) > _MAX_REQUEST_ID_CHARACTERS:
        raise InputError(
            f"request_id is too long; keep it to {_MAX_REQUEST_ID_CHARACTERS} characters"
        )
    submission = Submission(dispatcher, await catalogue.find(options.model), options)
    intake = submission.intake
    intake.fingerprint.update(options.SerializeToString(deterministic=True))
    room = callers_room(dispatcher)
    await asyncio.to_thread(
        dispatcher.ledger.require_room, submission.caller.name, request_id, room
    )

    made = None
    try:
        async for part in parts:
            match part.WhichOneof("part"):
                case "inputs":
                    await submission.store_behind(intake.add_inputs(part.inputs))
                case "archive":
                    await submission.store(intake.add_archive(part.archive))
                case "finish":
                    await submission.store(intake.finish())
                    job = NewJob(
                        submission.id,
                        submission.caller.name,
                        submission.order,
                        "batch",
                        intake.chunk_sizes,
                        intake.weight,
                        request_id=request_id,
                        fingerprint=intake.fingerprint.hexdigest(),
                    )
                    return (made := await dispatcher.create(job, room))
                case _:
                    raise InputError(f"a message is empty or a second `start`; {_ORDER_OF_PARTS}")
        raise InputError(f"the stream ended early, so no job was made; {_ORDER_OF_PARTS}")
    finally:
        if made != submission.id:
            submission.abandon()
