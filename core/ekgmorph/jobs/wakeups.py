"""Celery messages, which only wake a worker. Losing or repeating one loses or repeats no work."""

import contextlib
import logging

from celery import Celery
from kombu.exceptions import OperationalError

from ekgmorph.errors import Error
from ekgmorph.jobs.connections import plain_url, tls_options
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.transitions import BROKER_QUEUE

DRAIN_TASK = "ekgmorph.drain"
SWEEP_EVERY_S = 1.0

log = logging.getLogger(__name__)


def make_celery(settings: Settings) -> Celery:
    app = Celery("ekgmorph", broker=plain_url(settings, "redis+socket", "virtual_host"))
    app.conf.update(
        broker_use_ssl=tls_options(settings),
        accept_content=["json"],
        task_default_queue=BROKER_QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,  # the sweep sends another
        broker_transport_options={
            "socket_connect_timeout": 1,
            "socket_timeout": 4,
            "max_retries": 0,
            "visibility_timeout": 600,
        },
    )
    return app


def wake_worker(app: Celery) -> None:
    """Blocks, so keep it off an event loop."""
    with contextlib.suppress(OperationalError):
        app.send_task(DRAIN_TASK)


def sweep(ledger: Ledger, app: Celery) -> None:
    """Recover lapsed leases and lost wake-ups. Every service and worker does this, all the time."""
    with contextlib.suppress(Error):
        lapsed, wake = ledger.sweep()
        if lapsed:
            log.warning("%d leases lapsed; their chunks are queued again", lapsed)
        if wake:
            wake_worker(app)
