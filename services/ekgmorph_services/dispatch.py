"""The service's side of the ledger: waking workers, hearing of commits, and tidying up."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ekgmorph.errors import Error, JobStateError, NotFoundError
from ekgmorph.jobs.checks import check_pairing, needs_fsync_wait
from ekgmorph.jobs.connections import client_options, connect_redis, plain_url, redis_errors
from ekgmorph.jobs.ledger import CHANGES, Ledger
from ekgmorph.jobs.records import Committed, JobRecord, NewJob, Room
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store, job_folder
from ekgmorph.jobs.transitions import SCRIPT, Answer, Transition, creation, deletion, results_from
from ekgmorph.jobs.wakeups import SWEEP_EVERY_S, make_celery, sweep, wake_worker

# Notifications can be lost with a connection, so a waiter also looks this often.
_LOOK_AGAIN_S = 1.0
_RESULTS_PER_LOOK = 64

log = logging.getLogger(__name__)


class Dispatcher:
    """The store, Celery and `Ledger` all block, so each call to them is made on a thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store)
        self.ledger = Ledger(connect_redis(settings))
        self.async_redis = redis.asyncio.from_url(
            plain_url(settings),
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            max_connections=2**16,
            health_check_interval=10,
            **client_options(settings),
        )
        self._script = self.async_redis.register_script(SCRIPT)
        self._celery = make_celery(settings)
        self._wakeup_wanted = asyncio.Event()
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._chores: set[asyncio.Task[None]] = set()
        self._needs_fsync_wait()
        check_pairing(self.ledger, self.store)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for forever in (self._listen(), self._send_wakeups(), self._sweep(), self._tidy()):
                group.create_task(forever)

    async def create(self, job: NewJob, room: Room) -> str:
        if job.lane == "batch":
            job_id, wake = await asyncio.to_thread(self._create_on_disk, job, room)
        else:
            job_id, wake = await self._make(creation(job, room))
        if wake:
            self._wakeup_wanted.set()
        return job_id

    async def states(self, job: str, caller: str) -> AsyncIterator[JobRecord]:
        """The job now, and after each change until it ends."""
        previous = None
        with self.changes(job) as changed:
            while True:
                record = await asyncio.to_thread(self.ledger.job, job, caller)
                if record != previous:
                    yield (previous := record)
                if record.state != "running":
                    return
                await wait_for_change(changed)

    async def results(self, job: str, first: int, inputs: int) -> AsyncIterator[Committed]:
        """Results in input order, waiting for those that are still to come."""
        with self.changes(job) as changed:
            while first < inputs:
                state, found = await self._make(results_from(job, first, _RESULTS_PER_LOOK))
                for committed in found:
                    yield committed
                    first += committed.count
                if found:
                    continue
                if state == "cancelled":
                    raise JobStateError(f"job {job} was cancelled; submit it again")
                if state == "done":
                    raise JobStateError("the cursor is not from this job; start with none")
                await wait_for_change(changed)

    async def delete(self, job: str, *, has_files: bool = True) -> None:
        """If the files can't go now, the ledger has noted them for a later sweep."""
        await self._make(deletion(job))
        if has_files:
            with contextlib.suppress(Error):
                await asyncio.to_thread(self.store.delete_folder, job_folder(job))

    def discard_later(self, job: NewJob | str) -> None:
        """Drop a waiting call's job, or an upload that became no job, without delaying the caller.

        Should this fail, the ledger's expiry does the same later.
        """

        async def discard() -> None:
            with contextlib.suppress(Error):
                if isinstance(job, NewJob):
                    with contextlib.suppress(NotFoundError):
                        await self.delete(job.id, has_files=not job.inline)
                        return
                upload = job.id if isinstance(job, NewJob) else job
                await asyncio.to_thread(self.ledger.abandon_upload, upload)

        chore = asyncio.create_task(discard())
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    def _needs_fsync_wait(self) -> bool:
        return not self.settings.trust_redis and needs_fsync_wait(self.ledger.redis)

    async def _make(self, transition: Transition[Answer]) -> Answer:
        with redis_errors():
            return transition.read(await self._script(args=transition.arguments))

    def _create_on_disk(self, job: NewJob, room: Room) -> tuple[str, bool]:
        return self.ledger.create(
            job,
            room,
            retention_s=3600 * self.settings.retention_hours,
            # Asked each time, since Redis may have come back with other settings.
            await_fsync=self._needs_fsync_wait(),
        )

    @contextlib.contextmanager
    def changes(self, job: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._waiters[job].add(changed)
        try:
            yield changed
        finally:
            self._waiters[job].discard(changed)
            if not self._waiters[job]:
                del self._waiters[job]

    async def _listen(self) -> None:
        while True:
            try:
                async with self.async_redis.pubsub(ignore_subscribe_messages=True) as subscription:
                    await subscription.subscribe(CHANGES)
                    while True:
                        if message := await subscription.get_message(timeout=_LOOK_AGAIN_S):
                            for changed in self._waiters.get(message["data"].decode(), ()):
                                changed.set()
            except (redis.RedisError, OSError):
                await asyncio.sleep(_LOOK_AGAIN_S)

    async def _send_wakeups(self) -> None:
        while True:
            await self._wakeup_wanted.wait()
            self._wakeup_wanted.clear()
            await asyncio.to_thread(wake_worker, self._celery)

    async def _sweep(self) -> None:
        while True:
            await asyncio.to_thread(sweep, self.ledger, self._celery)
            await asyncio.sleep(SWEEP_EVERY_S)

    async def _tidy(self) -> None:
        def delete_expired() -> None:
            with contextlib.suppress(Error):
                while expired := self.ledger.expired():
                    for job in expired:
                        self.store.delete_folder(job_folder(job))
                        self.ledger.swept(job)

        while True:
            await asyncio.to_thread(delete_expired)
            await asyncio.sleep(SWEEP_EVERY_S)


async def wait_for_change(changed: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LOOK_AGAIN_S):
            await changed.wait()
    changed.clear()
