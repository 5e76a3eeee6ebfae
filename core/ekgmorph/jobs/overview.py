"""Queues, jobs and workers at a glance, for `ekgmorph status` and the metrics."""

from ekgmorph.jobs.fleet import Fleet
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.v1 import service_pb2

_WORKER_FIELDS = service_pb2.Overview.Worker.DESCRIPTOR.fields_by_name


def take_overview(ledger: Ledger, caller: str | None = None) -> service_pb2.Overview:
    """Jobs are counted for one caller, or for all."""
    overview = service_pb2.Overview(**ledger.backlog(caller)._asdict())
    for worker in Fleet(ledger.redis).workers():
        overview.workers.add(**{name: getattr(worker, name) for name in _WORKER_FIELDS})
    return overview
