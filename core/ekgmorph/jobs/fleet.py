"""What workers say of themselves, and running totals of their work, in Redis."""

from collections.abc import Mapping
from typing import Any

import msgspec
import redis

from ekgmorph.jobs.connections import PREFIX, redis_errors

REPORT_EVERY_S = 1.0
# Each histogram's upper bounds.
BUCKETS = {
    "queued_seconds": (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800, 7200),
    "compute_seconds": (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    "batch_morphs": (1, 4, 16, 64, 256, 1024, 4096, 16384),
}

_WORKERS = f"{PREFIX}workers"
_TOTALS = f"{PREFIX}totals"
_SILENCE_S = 6


class WorkerReport(msgspec.Struct, frozen=True):
    """`models` maps each digest that it has tried to "" or to why it cannot run."""

    name: str
    device: str
    threads: int
    morphs: int
    morphs_per_second: float
    is_progressing: bool
    models: dict[str, str]
    gpu_used_bytes: int = 0
    gpu_total_bytes: int = 0
    seen_s: float = 0


class Fleet:
    """The totals outlive workers, which come and go between scrapes."""

    def __init__(self, client: redis.Redis) -> None:
        self._redis: Any = client

    def report(self, worker: WorkerReport, increments: Mapping[str, float]) -> None:
        with redis_errors():
            stamped = msgspec.structs.replace(worker, seen_s=self._redis.time()[0])
            pipeline = self._redis.pipeline()
            pipeline.hset(_WORKERS, worker.name, msgspec.json.encode(stamped))
            for name, amount in increments.items():
                pipeline.hincrbyfloat(_TOTALS, name, amount)
            pipeline.execute()

    def workers(self) -> list[WorkerReport]:
        """Those heard from lately. The rest are forgotten."""
        with redis_errors():
            oldest = self._redis.time()[0] - _SILENCE_S
            stored = self._redis.hvals(_WORKERS)
            reports = [msgspec.json.decode(own, type=WorkerReport) for own in stored]
            if silent := [report.name for report in reports if report.seen_s < oldest]:
                self._redis.hdel(_WORKERS, *silent)
        return sorted((r for r in reports if r.seen_s >= oldest), key=lambda report: report.name)

    def totals(self) -> dict[str, float]:
        with redis_errors():
            return {name.decode(): float(x) for name, x in self._redis.hgetall(_TOTALS).items()}


def observation(histogram: str, lane: str, value: float) -> dict[str, float]:
    """The increments to the totals that record one value."""
    bound = next((bound for bound in BUCKETS[histogram] if value <= bound), "+Inf")
    return {f"{histogram}:{lane}:{bound}": 1, f"{histogram}:{lane}:sum": value}
