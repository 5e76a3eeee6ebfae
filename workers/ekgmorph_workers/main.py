"""`ekgmorph worker`: one Celery worker for one device."""

import multiprocessing
import os
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ekgmorph.errors import UnavailableError
from ekgmorph.jobs.checks import check_pairing
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.fleet import REPORT_EVERY_S
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.monitor import serve_monitor
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.devices import resolve_device
from ekgmorph.model.networks import load_networks
from ekgmorph_workers.vitals import PULSE_VARIABLE

# Long enough for Redis to time out, or for a new child to load its models.
_PULSE_GAP_S = 30


def run_worker(settings: Settings) -> None:
    """Print `worker ready on DEVICE`, and run until SIGTERM, which lets the work in hand finish."""
    _check_before_starting(settings)
    from ekgmorph_workers.app import app

    quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat")
    with tempfile.TemporaryDirectory() as folder:
        os.environ[PULSE_VARIABLE] = str(pulse := Path(folder, "pulse"))
        if settings.monitor_listen:
            _serve_probes(settings, pulse)
        app.worker_main(["--quiet", "worker", f"--hostname={uuid.uuid4().hex[:8]}@%h", *quiet])


def _serve_probes(settings: Settings, pulse: Path) -> None:
    """From this process, which answers even if the one that morphs is frozen."""
    ledger, store = Ledger(connect_redis(settings)), Store(settings.store)

    def live() -> bytes:
        patience = min(settings.stall_seconds, _PULSE_GAP_S) + REPORT_EVERY_S
        if not pulse.exists() or time.time() - pulse.stat().st_mtime > patience:
            raise UnavailableError("the worker is starting, or makes no progress")
        return b"live\n"

    def ready() -> bytes:
        live()
        check_pairing(ledger, store)
        return b"ready\n"

    serve_monitor(settings.monitor_listen, {"/livez": live, "/readyz": ready})


def _check_before_starting(settings: Settings) -> None:
    """Celery would only log a child's failure to start, and carry on."""
    for path in settings.model_paths:
        read_bundle(path)
    if resolve_device(settings.device) != "cpu":
        # In a process of its own, so that this one never holds memory on the GPU.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_try_device, settings).result()
    check_pairing(Ledger(connect_redis(settings)), Store(settings.store))


def _try_device(settings: Settings) -> None:
    load_networks(read_bundle(next(iter(settings.model_paths), None)), settings.device)
