"""The ledger's operations that a waiting call makes, apart from how they are sent to Redis.

`Ledger` blocks on them. The service awaits them, since a thread would queue for the interpreter.
"""

from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ekgmorph.errors import CapacityError, ConflictError, NotFoundError, UnavailableError
from ekgmorph.jobs.records import Committed, NewJob, Room, State

Answer = TypeVar("Answer")

SCRIPT = resources.files(__package__).joinpath("ledger.lua").read_text()
# Celery's own list of wake-up messages, in the same Redis.
BROKER_QUEUE = "ekgmorph-wakeups"

UPLOAD_LIFETIME_S = 600
# A waiting call's job is deleted by then even if its service has died.
CALL_LIFETIME_S = 600


class Transition(NamedTuple, Generic[Answer]):
    """The script's arguments, and what its reply means."""

    arguments: Sequence[Any]
    read: Callable[[Any], Answer]


def creation(job: NewJob, room: Room, retention_s: float = 0) -> Transition[tuple[str, bool]]:
    record = {
        "order": msgspec.json.encode(job.order).decode(),
        "lane": job.lane,
        "caller": job.caller,
        "inputs": str(sum(job.chunk_sizes)),
        "weight": str(job.weight),
        # With no id from the caller, this one still makes our own retry harmless.
        "request": request_key(job.caller, job.request_id) if job.request_id else job.id,
        "fingerprint": job.fingerprint,
        "retention": str(round(retention_s * 1000) if job.lane == "batch" else 0),
        "lifetime": str(CALL_LIFETIME_S * 1000),
    }

    def read(reply: Any) -> tuple[str, bool]:
        verdict, made, wake = reply
        if verdict == b"conflict":
            raise ConflictError(
                f"request id {job.request_id!r} was already used for a different request; "
                "use a new id"
            )
        if verdict == b"full":
            raise queue_full(room)
        if verdict == b"owed":
            raise over_quota(room)
        if verdict == b"lapsed":
            raise upload_lapsed()
        return made.decode(), bool(wake)

    encoded = map(msgspec.json.encode, (record, job.chunk_sizes))
    return Transition(("create", job.id, *encoded, job.inline, *room, BROKER_QUEUE), read)


def results_from(job: str, first: int, most: int) -> Transition[tuple[State, list[Committed]]]:
    def read(reply: Any) -> tuple[State, list[Committed]]:
        state, values = reply
        if not state:
            raise no_job(job)
        found, at = [], first
        for value in values:
            count, _, rest = value.partition(b":")
            key, inline = (rest[1:].decode(), b"") if rest[:1] == b"k" else ("", rest[1:])
            found.append(Committed(at, int(count), key, inline))
            at += int(count)
        return state.decode(), found

    return Transition(("results", job, first, most), read)


def deletion(job: str) -> Transition[None]:
    def read(was_there: Any) -> None:
        if not was_there:
            raise no_job(job)

    return Transition(("delete", job), read)


def no_job(job: str) -> NotFoundError:
    return NotFoundError(f"there is no job {job[:80]!r}; it may have been deleted")


def request_key(caller: str, request_id: str) -> str:
    return f"{caller}:{request_id}"


def queue_full(room: Room) -> CapacityError:
    return CapacityError(
        f"the queue is full, at {room.chunks:,} chunks; retry later, or add workers"
    )


def over_quota(room: Room) -> CapacityError:
    return CapacityError(
        f"this would take you over your limit of {room.callers_inputs:,} unfinished inputs; retry "
        "when some of your jobs have finished"
    )


def upload_lapsed() -> UnavailableError:
    return UnavailableError(f"the upload paused for over {UPLOAD_LIFETIME_S} s; send it again")
