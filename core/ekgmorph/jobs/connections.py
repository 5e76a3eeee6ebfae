"""Reaching Redis, the same way from the ledger and from Celery."""

import contextlib
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from ekgmorph.errors import CapacityError, InputError, UnavailableError
from ekgmorph.jobs.settings import Settings

PREFIX = "ekgmorph:"


def _parsed(settings: Settings) -> dict[str, Any]:
    try:
        parts: dict[str, Any] = parse_url(settings.redis_url)
    except ValueError:
        raise InputError("the Redis URL is not valid; write redis://HOST:PORT/0") from None
    if settings.redis_ca and not uses_tls(settings):
        raise InputError("EKGMORPH_REDIS_CA is set, but the Redis URL doesn't start with rediss://")
    return parts | ({"password": settings.redis_password} if settings.redis_password else {})


def uses_tls(settings: Settings) -> bool:
    return settings.redis_url.startswith("rediss://")


def tls_options(settings: Settings) -> dict[str, Any]:
    """Spelled out, since Celery would otherwise accept any certificate."""
    if not uses_tls(settings):
        return {}
    checked = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    in_url = {name: value for name, value in _parsed(settings).items() if name.startswith("ssl_")}
    return {"ssl_ca_certs": settings.redis_ca or None} | in_url | checked


def plain_url(settings: Settings, unix_scheme: str = "unix", db_key: str = "db") -> str:
    """With the password, and without options."""
    parts = _parsed(settings)
    name, password = (quote(parts.get(key) or "", safe="") for key in ("username", "password"))
    login, database = f"{name}:{password}@" * bool(name or password), parts.get("db", 0)
    if "path" in parts:
        return f"{unix_scheme}://{login}{parts['path']}?{urlencode({db_key: database})}"
    host = parts.get("host", "localhost")
    where = f"{f'[{host}]' if ':' in host else host}:{parts.get('port', 6379)}"
    return f"redis{'s' * uses_tls(settings)}://{login}{where}/{database}"


def connect_redis(settings: Settings) -> redis.Redis:
    """One immediate retry replaces a stale connection; more would only delay an error."""
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    return redis.Redis.from_url(plain_url(settings), retry=retry, **client_options(settings))


def client_options(settings: Settings) -> dict[str, Any]:
    return {"socket_timeout": 4, "socket_connect_timeout": 1} | tls_options(settings)


@contextlib.contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        # From inside a script it arrives as a plain error.
        if isinstance(error, redis.OutOfMemoryError) or "OOM command not allowed" in str(error):
            raise CapacityError("the server's Redis is out of memory; retry later") from None
        raise UnavailableError(f"the server cannot use Redis: {error}") from None
