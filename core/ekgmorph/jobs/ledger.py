"""The truth about every job, in Redis. `ledger.lua` holds the transitions and the layout."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import redis

from ekgmorph.errors import (
    NotFoundError,
    UnavailableError,
)
from ekgmorph.jobs.connections import PREFIX, redis_errors
from ekgmorph.jobs.records import Backlog, Chunk, Committed, JobRecord, NewJob, Order, Room, State
from ekgmorph.jobs.transitions import (
    BROKER_QUEUE,
    SCRIPT,
    UPLOAD_LIFETIME_S,
    creation,
    deletion,
    no_job,
    over_quota,
    queue_full,
    request_key,
    results_from,
    upload_lapsed,
)

CHANGES = f"{PREFIX}changes"

_ARRIVALS = f"{PREFIX}arrivals"
_QUEUES = (f"{PREFIX}queue:interactive", f"{PREFIX}queue:batch")
_RECORD_FIELDS = (b"order", b"state", b"created", b"inputs", b"finished")


class Ledger:
    """Thread-safe. Methods that may queue work also say whether a worker needs waking."""

    def __init__(self, client: redis.Redis) -> None:
        self.redis = client
        self._script = client.register_script(SCRIPT)

    def _run(self, *arguments: str | bytes | float) -> Any:
        with redis_errors():
            return self._script(args=arguments)

    # For services.

    def hold_upload(self, job: str, *, is_new: bool) -> None:
        """Note, before writing a file for `job`, that it must be deleted if no job comes of it."""
        if not self._run("hold_upload", job, UPLOAD_LIFETIME_S * 1000, int(is_new)):
            raise upload_lapsed()

    def abandon_upload(self, job: str) -> None:
        self._run("abandon_upload", job)

    def create(
        self, job: NewJob, room: Room, *, retention_s: float = 0, await_fsync: bool = False
    ) -> tuple[str, bool]:
        """The job's id, which is an earlier job's if the request id is a repeat."""
        arguments, read = creation(job, room, retention_s)
        return read(self._run_to_disk(arguments) if await_fsync else self._run(*arguments))

    def _run_to_disk(self, arguments: Sequence[Any]) -> Any:
        with redis_errors():
            pipeline = self.redis.pipeline(transaction=False)
            pipeline.eval(SCRIPT, 0, *arguments)
            pipeline.execute_command("WAITAOF", 1, 0, 3000)
            answer, (on_disk, _) = pipeline.execute()
        if not on_disk:
            raise UnavailableError("Redis did not confirm that the job is on disk; retry")
        return answer

    def require_room(self, caller: str, request_id: str, room: Room) -> None:
        """Refuse a new job before its upload rather than after. A repeat needs no room."""
        with redis_errors():
            if self.redis.exists(f"{PREFIX}request:{request_key(caller, request_id)}"):
                return
            if self.redis.zcard(f"{PREFIX}queue:batch") >= room.chunks:
                raise queue_full(room)
            if int(self.redis.hget(f"{PREFIX}owed", caller) or 0) >= room.callers_inputs:
                raise over_quota(room)

    def job(self, job: str, caller: str) -> JobRecord:
        """Another caller's job is as absent as one that never was."""
        with redis_errors():
            fields: Any = self.redis.hgetall(f"{PREFIX}job:{job}") if is_job_id(job) else {}
        if fields.get(b"caller") != caller.encode():
            raise no_job(job)
        order, state, created, inputs, finished = (fields[name] for name in _RECORD_FIELDS)
        plan = _decode_order(order).plan
        counts: dict[str, dict[str, int]] = {outcome: {} for outcome in plan.outcomes}
        for name, value in fields.items():
            if name.startswith(b"n:"):
                _, outcome, status = name.decode().split(":")
                counts[outcome][status] = int(value)
        return JobRecord(
            job, plan, state.decode(), int(created) / 1000, int(inputs), int(finished), counts
        )

    def jobs(
        self, caller: str, count: int, after: tuple[int, str] | None = None
    ) -> list[JobRecord]:
        """Submitted jobs, newest first, from just after a (creation time in ms, id) pair."""
        key, newest = f"{PREFIX}jobs:{caller}", after[0] if after else "+inf"
        with redis_errors():
            ties: Any = self.redis.zcount(key, newest, newest)
            page: Any = self.redis.zrevrangebyscore(
                key, newest, 0, 0, count + ties, withscores=True
            )
        records: list[JobRecord] = []
        for job, created in page:
            if len(records) < count and (not after or (created, job.decode()) < after):
                with contextlib.suppress(NotFoundError):
                    records.append(self.job(job.decode(), caller))
        return records

    def results(self, job: str, first: int, most: int) -> tuple[State, list[Committed]]:
        """Committed chunks from position `first`, up to the first that is missing."""
        arguments, read = results_from(job, first, most)
        return read(self._run(*arguments))

    def cancel(self, job: str) -> None:
        self._run("cancel", job)

    def delete(self, job: str) -> None:
        arguments, read = deletion(job)
        read(self._run(*arguments))

    def expired(self) -> list[str]:
        """Erase the jobs whose time is up. Delete their files, then call `swept` on each."""
        return [job.decode() for job in self._run("expired")]

    def swept(self, job: str) -> None:
        self._run("swept", job)

    # For workers.

    def claim(
        self, lease: str, lease_s: float, budget: int, *, batch_first: bool = False
    ) -> tuple[list[Chunk], bool]:
        """Chunks of one lane, costing up to `budget` morphs together, and always at least one."""
        lanes = ("batch", "interactive") if batch_first else ("interactive", "batch")
        claimed, wake = self._run(
            "claim", lease, round(lease_s * 1000), budget, *lanes, BROKER_QUEUE
        )
        chunks = []
        for name, attempts, lane, order, inline, queued_ms in claimed:
            job, first, count, blob = name.decode().split(":")
            where = (name.decode(), job, int(first), int(count), int(blob))
            chunks.append(
                Chunk(
                    *where, attempts, lane.decode(), _decode_order(order), inline, queued_ms / 1000
                )
            )
        return chunks, bool(wake)

    def renew(self, lease: str, lease_s: float, chunks: Sequence[Chunk]) -> int:
        """How many of the chunks the lease still holds."""
        return int(self._run("renew", lease, round(lease_s * 1000), _names(chunks)))

    def release(self, lease: str, chunks: Sequence[Chunk], *, blamed: bool) -> None:
        """Give chunks back. If `blamed`, the attempt counts against them."""
        self._run("release", lease, int(blamed), _names(chunks))

    def postpone(self, lease: str, chunks: Sequence[Chunk]) -> None:
        """Give chunks back, behind all that wait."""
        self._run("postpone", lease, _names(chunks))

    def commit(
        self, lease: str, chunk: Chunk, result: str | bytes, counts: Mapping[str, int]
    ) -> bool:
        """`result` is a store key or the bytes. If the lease was lost, False and no change."""
        kind, content = (b"k", result.encode()) if isinstance(result, str) else (b"b", result)
        value = b"%d:%b%b" % (chunk.count, kind, content)
        return bool(self._run("commit", lease, chunk.name, value, msgspec.json.encode(counts)))

    @contextlib.contextmanager
    def arrivals(self) -> Iterator[Callable[[float], bool]]:
        """A function that waits so many seconds, and says whether a new job may have come."""

        def has_come(seconds: float) -> bool:
            with redis_errors():
                if not subscription.subscribed:
                    # Its confirmation counts, for a job that came just before it.
                    subscription.subscribe(_ARRIVALS)
                heard = subscription.get_message(timeout=seconds)
                while subscription.get_message():
                    heard = True
            return bool(heard)

        with self.redis.pubsub() as subscription:
            yield has_come

    def work_waits(self) -> bool:
        with redis_errors():
            return bool(self.redis.exists(*_QUEUES))

    # For both.

    def backlog(self, caller: str | None = None) -> Backlog:
        """Jobs and their inputs are counted for one caller, or for all."""
        pipeline: Any = self.redis.pipeline()
        for key in (*_QUEUES, f"{PREFIX}leases", f"{PREFIX}jobs{f':{caller}' if caller else ''}"):
            pipeline.zcard(key)
        pipeline.hgetall(f"{PREFIX}owed").zrange(
            f"{PREFIX}unfinished", 0, 0, withscores=True
        ).time()
        with redis_errors():
            interactive, batch, running, jobs, owed, oldest, (seconds, micro) = pipeline.execute()
        inputs = sum(int(count) for name, count in owed.items() if caller in (None, name.decode()))
        age = seconds + micro / 1e6 - oldest[0][1] / 1000 if oldest else 0
        return Backlog(interactive, batch, running, jobs, inputs, age)

    def sweep(self) -> tuple[int, bool]:
        """Queue the chunks of lapsed leases again, and count them."""
        lapsed, wake = self._run("sweep", BROKER_QUEUE)
        return lapsed, bool(wake)


@functools.lru_cache(maxsize=256)
def _decode_order(encoded: bytes) -> Order:
    return msgspec.json.decode(encoded, type=Order)


def _names(chunks: Sequence[Chunk]) -> bytes:
    return msgspec.json.encode([chunk.name for chunk in chunks])


def is_job_id(job: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32}", job))
