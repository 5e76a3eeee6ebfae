"""The Celery app. The worker's child imports it too, so its settings come from the environment."""

import functools
import threading
import time

from celery import signals

from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.memory import tune_memory
from ekgmorph.jobs.settings import read_settings
from ekgmorph.jobs.wakeups import DRAIN_TASK, SWEEP_EVERY_S, make_celery, sweep, wake_worker
from ekgmorph.logs import start_logging
from ekgmorph_workers.runner import Runner

settings = read_settings()
app = make_celery(settings)
app.conf.update(
    include=[__name__],
    # One child for one device. It is spawned, since CUDA doesn't survive a fork.
    worker_pool="prefork",
    worker_concurrency=1,
    worker_pool_start_method="spawn",
    worker_proc_alive_timeout=120,  # loading a model on a GPU takes longer than the default
    # Together these stop a busy worker from taking a wake-up that an idle one could use.
    worker_prefetch_multiplier=1,
    task_acks_late=True,
    # The last resort against a child that hangs while its lease is still being renewed.
    task_time_limit=300,
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_redirect_stdouts=False,
    broker_connection_max_retries=None,
)


@functools.cache
def _runner() -> Runner:
    tune_memory()
    runner = Runner(settings, functools.partial(wake_worker, app))
    print(f"worker ready on {runner.device}", flush=True)
    return runner


def _drain() -> None:
    _runner().drain()


def _warm_up(**_: object) -> None:
    _runner()


def _start_sweeping(**_: object) -> None:
    def sweep_forever() -> None:
        ledger = Ledger(connect_redis(settings))
        while True:
            sweep(ledger, app)
            time.sleep(SWEEP_EVERY_S)

    threading.Thread(target=sweep_forever, daemon=True).start()


def _set_up_logging(**_: object) -> None:
    start_logging(as_json=True)


app.task(name=DRAIN_TASK)(_drain)
signals.worker_process_init.connect(_warm_up)
signals.worker_ready.connect(_start_sweeping)
signals.setup_logging.connect(_set_up_logging)
