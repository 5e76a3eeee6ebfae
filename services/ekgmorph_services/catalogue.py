"""The models that a service offers, and those that its old jobs still refer to."""

import asyncio
import functools

import numpy as np

from ekgmorph.errors import InputError, NotFoundError
from ekgmorph.jobs.model_store import publish_bundle, stored_bundle
from ekgmorph.jobs.store import Store
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks
from ekgmorph.v1 import service_pb2
from ekgmorph.wire.basics import pack_spec


class Catalogue:
    """The service scores beats and decodes frames itself, on the CPU; only workers morph."""

    def __init__(self, paths: list[str], store: Store) -> None:
        self.served = [Networks(read_bundle(path)) for path in paths or [None]]  # type: ignore[list-item]
        self._known = {"": self.served[0]}
        for networks in self.served:
            name = networks.manifest.name
            if self._known.setdefault(name, networks).bundle.digest != networks.bundle.digest:
                raise InputError(f"two bundles are named {name!r}; serve only one of them")
            self._known[networks.bundle.digest] = networks
            networks.bundle.spec  # noqa: B018 (refuses a bundle that is not of EKG beats)
            publish_bundle(store, networks.bundle)
        self._from_store = functools.lru_cache(8)(
            lambda digest: Networks(stored_bundle(store, digest))
        )

    async def find(self, name_or_digest: str) -> Networks:
        if name_or_digest in self._known:
            return self._known[name_or_digest]
        try:
            return await asyncio.to_thread(self._from_store, name_or_digest)
        except NotFoundError as error:
            names = ", ".join(networks.manifest.name for networks in self.served)
            raise NotFoundError(f"{error}; this server has {names}") from None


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
