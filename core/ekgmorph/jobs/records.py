"""What the ledger holds about jobs and their chunks."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from ekgmorph.results.plan import Plan

Lane = Literal["interactive", "batch"]
State = Literal["running", "done", "cancelled"]


class Order(msgspec.Struct, frozen=True):
    """All that a worker needs to know of a job."""

    plan: Plan
    roots: tuple[str, ...] = ()


@dataclass(frozen=True)
class NewJob:
    """`chunk_sizes` counts inputs, and `weight` is one input's cost in morphs.

    A small waiting call keeps its one chunk `inline`, in Redis, and never touches the store.
    """

    id: str
    caller: str
    order: Order
    lane: Lane
    chunk_sizes: list[int]
    weight: float
    inline: bytes = b""
    request_id: str = ""
    fingerprint: str = ""


@dataclass(frozen=True)
class JobRecord:
    id: str
    plan: Plan
    state: State
    created_s: float
    inputs: int
    finished_inputs: int
    counts: dict[str, dict[str, int]]  # outcome -> status -> rows


@dataclass(frozen=True)
class Chunk:
    """`count` inputs from position `first`, within the stored blob that starts at `blob`."""

    name: str
    job: str
    first: int
    count: int
    blob: int
    failed_attempts: int
    lane: str
    order: Order
    inline: bytes
    queued_s: float


@dataclass(frozen=True)
class Committed:
    """A chunk's result, either in the store under `key` or `inline`."""

    first: int
    count: int
    key: str
    inline: bytes


class Room(NamedTuple):
    """How many chunks may wait in a lane, and how many inputs a caller may have unfinished."""

    chunks: int
    callers_inputs: int


class Backlog(NamedTuple):
    interactive_chunks: int
    batch_chunks: int
    running_chunks: int
    jobs: int
    unfinished_inputs: int
    oldest_seconds: float
