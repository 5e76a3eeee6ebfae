"""What a worker's child process does when it is woken: claim, morph and commit."""

import functools
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from ekgmorph.errors import BundleError, CapacityError, DeviceError, NotFoundError, UnavailableError
from ekgmorph.jobs.ledger import Ledger, connect_redis
from ekgmorph.jobs.model_store import stored_bundle
from ekgmorph.jobs.records import Chunk
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store, result_key
from ekgmorph.logs import without_text
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.results.plan import Plan
from ekgmorph_workers.chunks import Finished, morph_chunks
from ekgmorph_workers.leases import Lease, LeaseKeeper, LeaseLostError

# A task ends after this long, so that a worker asked to stop soon can.
_TURN_S = 2.0
# While both lanes wait, interactive work gets this many times the batch lane's time.
_INTERACTIVE_SHARE = 4
_LEAST_INTERACTIVE_RUN_S = 0.5
_OUTAGE_PAUSE_S = 1.0
# An outage, a full disk, or a model that is missing from the store.
_NOT_THE_INPUTS_FAULT = (UnavailableError, CapacityError, NotFoundError, BundleError)

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, wake_another: Callable[[], None]) -> None:
        self._settings = settings
        self._wake_another = wake_another
        self._ledger = Ledger(connect_redis(settings.redis_url))
        self._store = Store(settings.store)
        self._keeper = LeaseKeeper(self._ledger, settings.lease_seconds)
        self._stored = functools.lru_cache(4)(self._load_stored)
        self._interactive_credit_s = _LEAST_INTERACTIVE_RUN_S

        bundles = [read_bundle(path) for path in settings.model_paths] or [read_bundle()]
        self._warm = {
            b.digest: load_networks(b, settings.device, settings.threads or None) for b in bundles
        }
        for networks in self._warm.values():
            networks.exercise()
        self.device, blocks = networks.device, networks.blocks
        self._budget = (
            settings.chunk_morphs * blocks.threads if self.device == "cpu" else blocks.size
        )

    def drain(self) -> None:
        deadline = time.monotonic() + _TURN_S
        try:
            while self._work_once():
                if time.monotonic() > deadline:
                    self._wake_another()
                    return
        except _NOT_THE_INPUTS_FAULT as error:
            log.warning("pausing: %s", error)
            time.sleep(_OUTAGE_PAUSE_S)

    def _work_once(self) -> bool:
        lease = Lease()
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
        try:
            digest = chunks[0].order.plan.model_digest
            networks = self._warm.get(digest) or self._stored(digest)
            results = morph_chunks(chunks, networks, self._store, lease.check)
            for chunk, finished in zip(chunks, results, strict=True):
                self._commit(lease, chunk, finished)
        except LeaseLostError:
            log.info("dropped work on job %s, which was cancelled or handed on", chunks[0].job)
        except _NOT_THE_INPUTS_FAULT:
            self._ledger.release(lease.token, lease.chunks, blamed=False)
            raise
        except Exception as error:
            log.error("job %s met %s", chunks[0].job, without_text(error))
            try:
                self._ledger.release(lease.token, chunks, blamed=True)
            finally:
                if isinstance(error, DeviceError):
                    # A CUDA context stays broken after an error, so let Celery replace us.
                    log.error("replacing this process: %s", error)
                    os._exit(1)

    def _commit(self, lease: Lease, chunk: Chunk, finished: Finished) -> None:
        if chunk.inline:
            self._ledger.commit(lease.token, chunk, finished.content, finished.counts)
            return
        key = result_key(chunk.job, chunk.first, lease.token)
        self._store.put(key, finished.content)
        if not self._ledger.commit(lease.token, chunk, key, finished.counts):
            log.info("a late result for job %s was refused", chunk.job)
            self._store.delete(key)

    def _load_stored(self, digest: str) -> Networks:
        bundle = stored_bundle(self._store, digest)
        return load_networks(bundle, self.device, self._settings.threads or None)
