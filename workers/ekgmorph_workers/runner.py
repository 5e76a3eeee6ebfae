"""What a worker's child process does when it is woken: claim, morph and commit."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from ekgmorph.errors import BundleError, CapacityError, DeviceError, NotFoundError, UnavailableError
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.records import Chunk
from ekgmorph.jobs.registry import Registry
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store, result_key
from ekgmorph.logs import fields
from ekgmorph.model.networks import Networks
from ekgmorph.results.plan import Plan
from ekgmorph_workers.chunks import Finished, morph_chunks
from ekgmorph_workers.leases import Lease, LeaseKeeper, LeaseLostError
from ekgmorph_workers.shelf import Shelf
from ekgmorph_workers.vitals import Vitals

# A task ends after this long, so that a worker asked to stop soon can.
_TURN_S = 2.0
# After its last chunk a task waits this long for more, which then needs no trip through Celery.
_LINGER_S = 0.1
# While both lanes wait, interactive work gets this many times the batch lane's time.
_INTERACTIVE_SHARE = 4
_LEAST_INTERACTIVE_RUN_S = 0.5
_OUTAGE_PAUSE_S = 1.0
_NO_MODEL_PAUSE_S = 0.1
# An outage, or a full disk.
_NOT_THE_INPUTS_FAULT = (UnavailableError, CapacityError)

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, wake_another: Callable[[], None]) -> None:
        self._settings = settings
        self._wake_another = wake_another
        self._ledger = Ledger(connect_redis(settings))
        self._store = Store(settings.store)
        self._keeper = LeaseKeeper(self._ledger, settings.lease_seconds)
        self._interactive_credit_s = _LEAST_INTERACTIVE_RUN_S

        self._shelf = Shelf(settings, self._store, Registry(self._ledger.redis))
        self._vitals = Vitals(self._ledger, self._shelf, settings.stall_seconds)
        self.device, blocks = self._shelf.device, self._shelf.blocks
        self._budget = (
            settings.chunk_morphs * blocks.threads if self.device == "cpu" else blocks.size
        )

    def drain(self) -> None:
        deadline, linger_until = time.monotonic() + _TURN_S, 0.0
        self._vitals.is_busy = True
        try:
            with self._ledger.arrivals() as has_come:
                while time.monotonic() < deadline:
                    if self._work_once():
                        linger_until = time.monotonic() + _LINGER_S
                    elif (left := linger_until - time.monotonic()) <= 0 or not has_come(left):
                        return
            self._wake_another()
        except _NOT_THE_INPUTS_FAULT as error:
            log.warning("pausing: %s", error)
            time.sleep(_OUTAGE_PAUSE_S)
        finally:
            self._vitals.is_busy = False

    def _work_once(self) -> bool:
        lease = Lease()
        self._vitals.step()
        batch_first = self._interactive_credit_s <= 0
        lease.chunks, wake = self._ledger.claim(
            lease.token, self._settings.lease_seconds, self._budget, batch_first=batch_first
        )
        if not lease.chunks:
            self._interactive_credit_s = _LEAST_INTERACTIVE_RUN_S
            return False
        if wake:
            self._wake_another()

        started = time.monotonic()
        by_plan: defaultdict[Plan, list[Chunk]] = defaultdict(list)
        for chunk in lease.chunks:
            by_plan[chunk.order.plan].append(chunk)
            self._vitals.observe("queued_seconds", chunk.lane, chunk.queued_s)
        with self._keeper.keeping(lease):
            for chunks in by_plan.values():
                self._attempt(lease, chunks)
        spent = time.monotonic() - started
        if lease.chunks[0].lane == "batch":
            self._interactive_credit_s = max(_LEAST_INTERACTIVE_RUN_S, _INTERACTIVE_SHARE * spent)
        else:
            self._interactive_credit_s -= spent
        return True

    def _attempt(self, lease: Lease, chunks: Sequence[Chunk]) -> None:
        def before_step() -> None:
            self._vitals.step()
            lease.check()

        lane, started = chunks[0].lane, time.monotonic()
        try:
            if not (networks := self._model_for(lease, chunks)):
                return
            results = morph_chunks(chunks, networks, self._store, before_step)
            self._vitals.observe("compute_seconds", lane, time.monotonic() - started)
            self._vitals.observe("batch_morphs", lane, sum(own.counts.total() for own in results))
            for chunk, finished in zip(chunks, results, strict=True):
                self._commit(lease, chunk, finished)
        except LeaseLostError:
            log.info("dropped work that was cancelled or handed on", extra=self._about(chunks[0]))
        except _NOT_THE_INPUTS_FAULT:
            self._ledger.release(lease.token, lease.chunks, blamed=False)
            raise
        except Exception as error:
            for chunk in chunks:
                log.exception("a chunk failed", extra=self._about(chunk))
            try:
                self._ledger.release(lease.token, chunks, blamed=True)
            finally:
                if isinstance(error, DeviceError):
                    # A CUDA context stays broken after an error, so let Celery replace us.
                    log.error("replacing this process: %s", error)
                    os._exit(1)

    def _model_for(self, lease: Lease, chunks: Sequence[Chunk]) -> Networks | None:
        """Without it the chunks wait, for another worker or for the model to be served again."""
        try:
            return self._shelf[chunks[0].order.plan.model_digest]
        except (NotFoundError, BundleError, DeviceError) as error:
            log.error("cannot load a job's model: %s", error, extra=self._about(chunks[0]))
            self._ledger.postpone(lease.token, chunks)
            time.sleep(_NO_MODEL_PAUSE_S)
            return None

    def _commit(self, lease: Lease, chunk: Chunk, finished: Finished) -> None:
        key = "" if chunk.inline else result_key(chunk.job, chunk.first, lease.token)
        if key:
            self._store.put(key, finished.content)
        if self._ledger.commit(lease.token, chunk, key or finished.content, finished.counts):
            self._vitals.count(finished.counts)
            log.info("committed a chunk", extra=self._about(chunk))
            return
        log.info("a late result was refused", extra=self._about(chunk))
        if key:
            self._store.delete(key)

    def _about(self, chunk: Chunk) -> dict[str, object]:
        where = {"worker": self._vitals.name, "device": self.device}
        return fields(job=chunk.job, first=chunk.first, inputs=chunk.count, **where)
