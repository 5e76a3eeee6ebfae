"""`ekgmorph worker`: one Celery worker for one device."""

import multiprocessing
import uuid
from concurrent.futures import ProcessPoolExecutor

from ekgmorph.jobs.checks import check_pairing
from ekgmorph.jobs.ledger import Ledger, connect_redis
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import load_networks
from ekgmorph.model.runtime import resolve_device


def run_worker(settings: Settings) -> None:
    """Print `worker ready on DEVICE`, and run until SIGTERM, which lets the work in hand finish."""
    _check_before_starting(settings)
    from ekgmorph_workers.app import app

    quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat")
    app.worker_main(["--quiet", "worker", f"--hostname={uuid.uuid4().hex[:8]}@%h", *quiet])


def _check_before_starting(settings: Settings) -> None:
    """Celery would only log a child's failure to start, and carry on."""
    for path in settings.model_paths:
        read_bundle(path)
    if resolve_device(settings.device) != "cpu":
        # In a process of its own, so that this one never holds memory on the GPU.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_try_device, settings).result()
    check_pairing(Ledger(connect_redis(settings.redis_url)), Store(settings.store))


def _try_device(settings: Settings) -> None:
    load_networks(read_bundle(next(iter(settings.model_paths), None)), settings.device)
