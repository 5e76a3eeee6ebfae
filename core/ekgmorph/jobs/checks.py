"""Whether this Redis and this store can keep the promise that an acknowledged job is safe."""

import uuid
from typing import Any

import redis

from ekgmorph.errors import UnsafeSetupError
from ekgmorph.jobs.connections import PREFIX, redis_errors
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.store import Store

LEDGER_FORMAT_VERSION = 1

_VOUCH = "or, for a managed Redis that you know to be safe, set EKGMORPH_TRUST_REDIS=true"


def needs_fsync_wait(client: redis.Redis) -> bool:
    """Refuse a Redis that may lose a write. True if each job must wait for `WAITAOF`."""
    with redis_errors():
        try:
            config: Any = client.config_get("*append*") | client.config_get("maxmemory-policy")
        except redis.ResponseError:
            raise UnsafeSetupError(
                f"Redis refuses CONFIG GET, so its durability can't be confirmed; allow it {_VOUCH}"
            ) from None
    wanted = {
        "maxmemory-policy": "noeviction",
        "appendonly": "yes",
        "no-appendfsync-on-rewrite": "no",
    }
    for name, value in wanted.items():
        if config.get(name) != value:
            raise UnsafeSetupError(
                f"Redis has `{name} {config.get(name)}`, with which it may lose jobs; set "
                f"`{name} {value}` {_VOUCH}"
            )
    if config["appendfsync"] == "always":
        return False
    with redis_errors():
        server: Any = client.info("server")
    version = tuple(map(int, str(server["redis_version"]).split(".")[:2]))
    if config["appendfsync"] != "everysec" or version < (7, 2):
        raise UnsafeSetupError(
            f"Redis has `appendfsync {config['appendfsync']}` and cannot confirm that a job is on "
            f"disk; set `appendfsync always` {_VOUCH}"
        )
    return True


def check_pairing(ledger: Ledger, store: Store) -> None:
    """Refuse a ledger from a later release, or a store other than the one that its jobs are in."""
    key = f"{PREFIX}about"
    with redis_errors():
        if not ledger.redis.hexists(key, "mark"):
            # The mark comes first, so that processes starting together all find the winner's.
            mark = f"ledgers/{uuid.uuid4().hex}"
            store.put(mark, b"A ledger keeps its jobs in this store.\n")
            ledger.redis.hsetnx(key, "format_version", LEDGER_FORMAT_VERSION)
            ledger.redis.hsetnx(key, "mark", mark)
        about: Any = ledger.redis.hgetall(key)
    if (version := int(about[b"format_version"])) > LEDGER_FORMAT_VERSION:
        raise UnsafeSetupError(f"the ledger has format version {version}; upgrade ekgmorph")
    try:
        store.get(about[b"mark"].decode())
    except KeyError:
        raise UnsafeSetupError(
            "this Redis keeps its jobs in another store; give every service and worker the same "
            "EKGMORPH_STORE, on storage that they share"
        ) from None
