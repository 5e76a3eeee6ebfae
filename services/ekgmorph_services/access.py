"""Who is calling, and what they may do."""

import contextvars
import time
from dataclasses import dataclass
from typing import Any

import grpc
import msgspec
import redis.asyncio

from ekgmorph.archives.access import is_under
from ekgmorph.errors import CapacityError, ForbiddenError, UnauthenticatedError
from ekgmorph.jobs.callers import ANYONE, CALLERS, TOKENS, Grant, Token, is_caller_name, token_hash
from ekgmorph.jobs.connections import redis_errors
from ekgmorph.jobs.settings import Settings

Context = grpc.aio.ServicerContext[Any, Any]

_BURST_S = 2


@dataclass(frozen=True)
class Caller:
    name: str
    roots: tuple[str, ...]
    max_calls_per_second: int
    max_job_inputs: int
    max_queued_inputs: int


# Set for the length of each call.
CALLER: contextvars.ContextVar[Caller] = contextvars.ContextVar("caller")


class Gate:
    """Redis is asked on every call, so a revoked token is refused at once."""

    def __init__(self, settings: Settings, client: redis.asyncio.Redis) -> None:
        self._settings = settings
        self._roots = tuple(settings.roots)
        self._redis: Any = client
        self._anyone = self._caller(ANYONE, Grant(self._roots))
        self._paid_until: dict[str, float] = {}

    async def identify(self, context: Context) -> Caller:
        if self._settings.auth == "none":
            return self._anyone
        with redis_errors():
            is_token = self._settings.auth == "token"
            name = await self._by_token(context) if is_token else _by_certificate(context)
            grant = msgspec.json.decode(await self._redis.hget(CALLERS, name) or b"{}", type=Grant)
        if grant.blocked:
            raise ForbiddenError(f"the caller {name!r} is blocked; ask the server's operator")
        return self._caller(name, grant)

    def charge(self, caller: Caller) -> None:
        """Count a call against the caller's rate, at this service."""
        if caller is self._anyone:
            return
        now, rate = time.monotonic(), caller.max_calls_per_second
        paid_until = max(self._paid_until.get(caller.name, now), now) + 1 / rate
        if paid_until > now + _BURST_S:
            raise CapacityError(f"you are over your limit of {rate:,} calls a second; slow down")
        self._paid_until[caller.name] = paid_until

    async def _by_token(self, context: Context) -> str:
        header = dict(context.invocation_metadata() or ()).get("authorization", "")
        scheme, _, token = str(header).partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise UnauthenticatedError(
                "this server needs a token; set EKGMORPH_TOKEN, or send "
                " `authorization: Bearer TOKEN`"
            )
        if not (stored := await self._redis.hget(TOKENS, token_hash(token.strip()))):
            raise UnauthenticatedError("the token is unknown or revoked; ask for a new one")
        return msgspec.json.decode(stored, type=Token).caller

    def _caller(self, name: str, grant: Grant) -> Caller:
        settings = self._settings
        return Caller(
            name,
            tuple(root for root in grant.roots if is_under(self._roots, root)),
            grant.max_calls_per_second or settings.max_calls_per_second,
            grant.max_job_inputs or settings.max_job_inputs,
            grant.max_queued_inputs or settings.max_queued_inputs,
        )


def _by_certificate(context: Context) -> str:
    """TLS has already checked who signed it."""
    names = [name.decode() for name in context.auth_context().get("x509_common_name", ())]
    if len(names) != 1 or not is_caller_name(names[0]):
        raise UnauthenticatedError("the certificate needs one plain common name, which names you")
    return names[0]
