"""Which version of each model is served, in Redis. The bundles themselves are in the store."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import redis

from ekgmorph.jobs.connections import PREFIX, redis_errors
from ekgmorph.jobs.ledger import CHANGES

MODELS_CHANGED = "models"

_KEY = f"{PREFIX}models"
_APPROVED = f"{PREFIX}models:approved"
_CANDIDATES = f"{PREFIX}models:candidates"


class Versions(msgspec.Struct):
    """`added` holds each name's digests, oldest first. They override the service's own bundles."""

    added: dict[str, list[str]] = msgspec.field(default_factory=dict)
    # Digests that were added as the default, oldest first. The name of the last is the default.
    defaults: list[str] = msgspec.field(default_factory=list)

    @property
    def current(self) -> dict[str, str]:
        return {name: digests[-1] for name, digests in self.added.items() if digests}

    @property
    def default(self) -> str:
        """A name, or "" for the service's own first bundle."""
        chosen = self.defaults[-1:]
        return next((name for name, own in self.added.items() if set(chosen) & set(own)), "")


class Registry:
    def __init__(self, client: redis.Redis) -> None:
        self._redis: Any = client

    def versions(self) -> Versions:
        with redis_errors():
            return _decoded(self._redis.get(_KEY))

    def change(self, edit: Callable[[Versions], None]) -> Versions:
        """Atomically. `edit` may be called more than once."""

        def attempt(pipeline: Any) -> Versions:
            edit(versions := _decoded(pipeline.get(_KEY)))
            pipeline.multi()
            pipeline.set(_KEY, msgspec.json.encode(versions))
            for digest in versions.current.values():
                pipeline.sadd(_APPROVED, digest)
            pipeline.publish(CHANGES, MODELS_CHANGED)
            return versions

        with redis_errors():
            changed: Versions = self._redis.transaction(attempt, _KEY, value_from_callable=True)
        return changed

    def approve(self, digests: Iterable[str]) -> None:
        with redis_errors():
            self._redis.sadd(_APPROVED, *digests)

    def is_approved(self, digest: str) -> bool:
        """Whether it has ever been served. A bundle that failed its warm-up never was."""
        with redis_errors():
            return bool(self._redis.sismember(_APPROVED, digest))

    def propose(self, digest: str, seconds: float) -> None:
        """Ask every worker to warm this bundle up. With 0 seconds, withdraw the request."""
        with redis_errors():
            self._redis.zadd(_CANDIDATES, {digest: self._redis.time()[0] + seconds})

    def wanted(self) -> list[str]:
        """The digests that workers should have warm."""
        with redis_errors():
            proposed = self._redis.zrangebyscore(_CANDIDATES, f"({self._redis.time()[0]}", "+inf")
        return [*self.versions().current.values(), *(digest.decode() for digest in proposed)]


def _decoded(stored: bytes | None) -> Versions:
    return msgspec.json.decode(stored or b"{}", type=Versions)
