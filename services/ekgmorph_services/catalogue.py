"""The models that a service offers, and those that its old jobs still refer to."""

import asyncio
import contextlib
import functools

import numpy as np

from ekgmorph.errors import Error, InputError, NotFoundError
from ekgmorph.jobs.model_store import publish_bundle, stored_bundle
from ekgmorph.jobs.registry import MODELS_CHANGED, Registry
from ekgmorph.jobs.rollout import verify_bundle
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks
from ekgmorph.v1 import service_pb2
from ekgmorph.wire.basics import pack_spec
from ekgmorph_services.dispatch import Dispatcher, wait_for_change

_OLD_MODELS_KEPT = 8


class Catalogue:
    """The service scores beats and decodes frames itself, on the CPU; only workers morph.

    `served` is replaced whole, so a call sees the models before a change or after it.
    """

    def __init__(self, paths: list[str], dispatcher: Dispatcher) -> None:
        self._dispatcher, self._registry = dispatcher, Registry(dispatcher.ledger.redis)
        self._own: dict[str, Networks] = {}
        for bundle in [read_bundle(path) for path in paths] or [read_bundle()]:
            name = bundle.manifest.name
            if self._own.setdefault(name, Networks(bundle)).bundle.digest != bundle.digest:
                raise InputError(f"two bundles are named {name!r}; serve only one of them")
            verify_bundle(self._own[name])
            publish_bundle(dispatcher.store, bundle)
        self._registry.approve(own.bundle.digest for own in self._own.values())
        self._from_store = functools.lru_cache(_OLD_MODELS_KEPT)(self._load)
        self.served = list(self._own.values())
        self._refresh()

    async def find(self, name_or_digest: str) -> Networks:
        if found := self._among_served(name_or_digest):
            return found
        await asyncio.to_thread(self._refresh)  # it may have been added this moment
        try:
            found = self._among_served(name_or_digest)
            return found or await asyncio.to_thread(self._from_store, name_or_digest)
        except NotFoundError as error:
            names = ", ".join(networks.manifest.name for networks in self.served)
            raise NotFoundError(f"{error}; this server has {names}") from None

    async def follow(self) -> None:
        with self._dispatcher.changes(MODELS_CHANGED) as changed:
            while True:
                await wait_for_change(changed)
                with contextlib.suppress(Error):
                    await asyncio.to_thread(self._refresh)

    def _among_served(self, wanted: str) -> Networks | None:
        known = (n for n in self.served if wanted in ("", n.manifest.name, n.bundle.digest))
        return next(known, None)

    def _refresh(self) -> None:
        versions, loaded = self._registry.versions(), {n.bundle.digest: n for n in self.served}
        by_name = self._own | {
            name: loaded.get(digest) or self._from_store(digest)
            for name, digest in versions.current.items()
        }
        self.served = [by_name[name] for name in sorted(by_name, key=versions.default.__ne__)]

    def _load(self, digest: str) -> Networks:
        if not self._registry.is_approved(digest):
            raise NotFoundError(f"there is no model {digest[:80]!r}")
        return Networks(stored_bundle(self._dispatcher.store, digest))


def describe(networks: Networks) -> service_pb2.Model:
    bundle = networks.bundle
    message = service_pb2.Model(
        name=bundle.manifest.name, digest=bundle.digest, spec=pack_spec(bundle.spec)
    )
    for name, outcome in bundle.manifest.outcomes.items():
        reference = outcome.predictor.reference
        low, high = outcome.to_unit(np.array([reference.low, reference.high]))
        message.outcomes.add(
            name=name, unit=outcome.unit, binary=outcome.kind == "binary", low=low, high=high
        )
    return message
