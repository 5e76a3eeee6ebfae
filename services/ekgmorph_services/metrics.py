"""The service's Prometheus metrics. All but its own calls describe the whole deployment."""

from collections.abc import Iterator
from itertools import accumulate

import prometheus_client
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from ekgmorph.errors import Error
from ekgmorph.jobs.fleet import BUCKETS, Fleet
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.overview import take_overview
from ekgmorph.morph.stepping import STATUSES
from ekgmorph.v1 import service_pb2

_LANES = ("interactive", "batch")
_HISTOGRAMS = {
    "queued_seconds": "From a chunk's submission until a worker takes it.",
    "compute_seconds": "A worker's time on one batch.",
    "batch_morphs": "Morphs in one batch.",
}
_WORKER_GAUGES = {
    "morphs_per_second": "A worker's recent throughput.",
    "is_progressing": "0 if a worker has work and makes no step.",
    "gpu_used_bytes": "Memory in use on a worker's GPU; 0 on a CPU.",
    "gpu_total_bytes": "The memory of a worker's GPU; 0 on a CPU.",
}


class Metrics(Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)
        self.calls = prometheus_client.Counter(
            "ekgmorph_calls",
            "Calls to this service.",
            ["method", "status"],
            registry=self._registry,
        )

    def page(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        try:
            overview, totals = take_overview(self._ledger), Fleet(self._ledger.redis).totals()
            metrics = [*_state(overview), *_history(totals)]
        except Error:
            metrics = []
        yield GaugeMetricFamily("ekgmorph_ledger_up", "1 if Redis answers.", bool(metrics))
        yield from metrics


def _state(now: service_pb2.Overview) -> Iterator[Metric]:
    waiting = GaugeMetricFamily("ekgmorph_waiting_chunks", "Not yet taken.", labels=["lane"])
    waiting.add_metric(["interactive"], now.interactive_chunks)
    waiting.add_metric(["batch"], now.batch_chunks)
    yield waiting
    unfinished = now.interactive_chunks + now.batch_chunks + now.running_chunks
    for name, about, value in (
        ("unfinished_chunks", "Waiting or being morphed.", unfinished),
        ("oldest_unfinished_seconds", "The age of the oldest such chunk.", now.oldest_seconds),
        ("jobs", "Stored jobs, finished or not.", now.jobs),
        ("workers", "Workers heard from lately.", len(now.workers)),
    ):
        yield GaugeMetricFamily(f"ekgmorph_{name}", about, value)
    for name, about in _WORKER_GAUGES.items():
        gauge = GaugeMetricFamily(f"ekgmorph_worker_{name}", about, labels=["worker", "device"])
        for worker in now.workers:
            gauge.add_metric([worker.name, worker.device], getattr(worker, name))
        yield gauge


def _history(totals: dict[str, float]) -> Iterator[Metric]:
    retries = totals.get("retries", 0)
    yield CounterMetricFamily("ekgmorph_retries", "Chunks that went back to the queue.", retries)
    morphs = CounterMetricFamily("ekgmorph_morphs", "Finished morphs.", labels=["status"])
    for status in STATUSES:
        morphs.add_metric([status], totals.get(f"morphs:{status}", 0))
    yield morphs
    for name, about in _HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"ekgmorph_{name}", about, labels=["lane"])
        bounds = [*map(str, BUCKETS[name]), "+Inf"]
        for lane in _LANES:
            counts = accumulate(totals.get(f"{name}:{lane}:{bound}", 0) for bound in bounds)
            buckets = list(zip(bounds, counts, strict=True))
            histogram.add_metric([lane], buckets, totals.get(f"{name}:{lane}:sum", 0))
        yield histogram
