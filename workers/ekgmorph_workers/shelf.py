"""The models that a worker keeps warm."""

import functools
import logging
import threading
import time
from contextlib import suppress

from ekgmorph.errors import Error, UnavailableError
from ekgmorph.jobs.model_store import stored_bundle
from ekgmorph.jobs.registry import Registry
from ekgmorph.jobs.settings import Settings
from ekgmorph.jobs.store import Store
from ekgmorph.logs import fields
from ekgmorph.model.bundle import Bundle, read_bundle
from ekgmorph.model.networks import Networks, load_networks

_LOOK_EVERY_S = 0.5
_OLD_MODELS_KEPT = 4

log = logging.getLogger(__name__)


class Shelf:
    """Its own bundles, the registry's current and proposed ones, and a few that old jobs use.

    `verdicts` maps each of the registry's digests to "" or to why it cannot run here.
    """

    def __init__(self, settings: Settings, store: Store, registry: Registry) -> None:
        self.device = settings.device
        self.verdicts: dict[str, str] = {}
        self._threads, self._store, self._registry = settings.threads or None, store, registry
        bundles = [read_bundle(path) for path in settings.model_paths] or [read_bundle()]
        self._own = {bundle.digest: self._warmed(bundle) for bundle in bundles}
        self.blocks = self._own[bundles[0].digest].blocks
        self._wanted: dict[str, Networks] = {}
        self._old = functools.lru_cache(_OLD_MODELS_KEPT)(self._from_store)
        threading.Thread(target=self._follow_registry, daemon=True).start()

    def __getitem__(self, digest: str) -> Networks:
        return self._own.get(digest) or self._wanted.get(digest) or self._old(digest)

    def _warmed(self, bundle: Bundle) -> Networks:
        networks = load_networks(bundle, self.device, self._threads)
        networks.exercise()
        self.device = networks.device  # `auto` is settled once, for every model
        return networks

    def _from_store(self, digest: str) -> Networks:
        return self._warmed(stored_bundle(self._store, digest))

    def _follow_registry(self) -> None:
        while True:
            with suppress(Error):
                wanted = self._registry.wanted()
                self.verdicts = {digest: self._verdict(digest) for digest in wanted}
                self._wanted = {d: own for d, own in self._wanted.items() if d in wanted}
            time.sleep(_LOOK_EVERY_S)

    def _verdict(self, digest: str) -> str:
        if digest in self.verdicts:
            return self.verdicts[digest]
        try:
            self._wanted[digest] = self._own.get(digest) or self._from_store(digest)
        except UnavailableError:
            raise
        except Exception as error:
            log.error("cannot warm up a model: %s", error, extra=fields(model=digest))
            return str(error) or type(error).__name__
        log.info("warmed up a model", extra=fields(model=digest))
        return ""
