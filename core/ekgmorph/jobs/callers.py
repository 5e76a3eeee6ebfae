"""Who may call the service: their tokens, their archive roots and their limits, in Redis."""

import hashlib
import re
import secrets
import time
from typing import Any

import msgspec
import redis

from ekgmorph.errors import InputError, NotFoundError
from ekgmorph.jobs.connections import PREFIX, redis_errors

TOKENS = f"{PREFIX}tokens"
CALLERS = f"{PREFIX}callers"
# The one caller of a service that identifies nobody. No token or certificate can have this name.
ANYONE = "-"

_NAME = r"\w[\w .@*-]{0,127}"
_ID_CHARACTERS = 12


class Token(msgspec.Struct, frozen=True):
    caller: str
    created_s: int


class Grant(msgspec.Struct, frozen=True):
    """A limit that is None follows the service's setting of the same name."""

    roots: tuple[str, ...] = ()
    blocked: bool = False
    max_calls_per_second: int | None = None
    max_job_inputs: int | None = None
    max_queued_inputs: int | None = None


def is_caller_name(name: str) -> bool:
    return bool(re.fullmatch(_NAME, name))


def token_hash(token: str) -> str:
    """Unsalted and quick, since a token is 256 random bits and cannot be guessed from it."""
    return hashlib.sha256(token.encode()).hexdigest()


class Callers:
    """A token's id is the start of its hash."""

    def __init__(self, client: redis.Redis) -> None:
        self._redis: Any = client

    def create_token(self, caller: str) -> tuple[str, str]:
        """Its id, and the token, which is not stored."""
        _check_name(caller)
        token = f"ekg_{secrets.token_urlsafe(32)}"
        record = msgspec.json.encode(Token(caller, round(time.time())))
        with redis_errors():
            self._redis.hset(TOKENS, token_hash(token), record)
        return token_hash(token)[:_ID_CHARACTERS], token

    def tokens(self) -> dict[str, Token]:
        return {key[:_ID_CHARACTERS]: own for key, own in self._all(TOKENS, Token).items()}

    def revoke(self, id_or_caller: str) -> list[str]:
        """One token, or all of a caller's. Gives their ids."""
        hashes = [
            key
            for key, token in self._all(TOKENS, Token).items()
            if id_or_caller in (key[:_ID_CHARACTERS], token.caller)
        ]
        if not hashes:
            # It isn't quoted, in case it is a token.
            raise NotFoundError("no token has that id or caller; see `ekgmorph tokens list`")
        with redis_errors():
            self._redis.hdel(TOKENS, *hashes)
        return [key[:_ID_CHARACTERS] for key in hashes]

    def grants(self) -> dict[str, Grant]:
        return self._all(CALLERS, Grant)

    def change_grant(self, caller: str, **changes: Any) -> Grant:
        _check_name(caller)
        grant = msgspec.structs.replace(self.grants().get(caller, Grant()), **changes)
        with redis_errors():
            self._redis.hset(CALLERS, caller, msgspec.json.encode(grant))
        return grant

    def _all(self, key: str, kind: type[Any]) -> dict[str, Any]:
        with redis_errors():
            stored = self._redis.hgetall(key)
        return {name.decode(): msgspec.json.decode(stored[name], type=kind) for name in stored}


def _check_name(caller: str) -> None:
    if not is_caller_name(caller):
        raise InputError(
            f"{caller!r} cannot name a caller; use up to 128 letters, digits, spaces and . _ - @"
        )
