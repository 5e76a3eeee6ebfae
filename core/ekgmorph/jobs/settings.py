"""What services and workers are told, through `EKGMORPH_*` variables or the same flags."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ekgmorph.errors import InputError

DEFAULT_ADDRESS = "127.0.0.1:50051"


def _about(description: str, *users: str, **limits: Any) -> Meta:
    """`users` are the commands that take the setting."""
    return Meta(description=description, extra={"users": users}, **limits)


_ALL = ("serve", "worker", "operator")
_SERVICE = ("serve", "up")


class Settings(msgspec.Struct, frozen=True):
    redis_url: Annotated[
        str, _about("the Redis that holds the ledger: redis://, rediss:// or unix://", *_ALL)
    ] = ""
    redis_password: Annotated[str, _about("Redis's password, if it is not in the URL")] = ""
    redis_ca: Annotated[
        str, _about("a PEM file of the authorities that vouch for a rediss:// server", *_ALL)
    ] = ""
    store: Annotated[
        str, _about("a folder or s3:// prefix for inputs, results and models", *_ALL, "up")
    ] = ""
    models: Annotated[
        str,
        _about(
            "bundles to serve, separated by commas; the first is the default", *_SERVICE, "worker"
        ),
    ] = ""
    monitor_listen: Annotated[
        str,
        _about("HOST:PORT for /metrics, /readyz and /livez, in plain HTTP", *_SERVICE, "worker"),
    ] = ""

    listen: Annotated[str, _about("HOST:PORT; port 0 picks a free one", *_SERVICE)] = (
        DEFAULT_ADDRESS
    )
    tls_cert: Annotated[str, _about("the service's certificate chain, a PEM file", *_SERVICE)] = ""
    tls_key: Annotated[str, _about("its private key, a PEM file", *_SERVICE)] = ""
    auth: Annotated[
        Literal["none", "token", "certificate"],
        _about("how callers are identified: none, token or certificate", *_SERVICE),
    ] = "none"
    client_ca: Annotated[
        str, _about("a PEM file of the authorities that sign callers' certificates", *_SERVICE)
    ] = ""
    audit_log: Annotated[
        str, _about("a file that also gets the audit records", *_SERVICE, "operator")
    ] = ""
    archive_roots: Annotated[
        str,
        _about("folders and s3:// prefixes that callers may be granted, with commas", *_SERVICE),
    ] = ""
    max_calls_per_second: Annotated[
        int, _about("for each identified caller", *_SERVICE, ge=1, le=10**9)
    ] = 500
    max_job_inputs: Annotated[int, _about("in one job", *_SERVICE, ge=1, le=10**7)] = 10_000_000
    max_queued_inputs: Annotated[
        int, _about("that one caller may have unfinished", *_SERVICE, ge=1, le=10**12)
    ] = 20_000_000
    max_queued_chunks: Annotated[
        int, _about("refuse new work while this many chunks wait in its lane", *_SERVICE, ge=1)
    ] = 250_000
    retention_hours: Annotated[
        float, _about("delete a job this long after it ends; 0 keeps it", *_SERVICE, ge=0, le=1e6)
    ] = 0
    trust_redis: Annotated[
        bool, _about("vouch that a managed Redis persists writes and never evicts keys", "serve")
    ] = False

    chunk_morphs: Annotated[
        int, _about("about how many morphs make one chunk", *_SERVICE, "worker", ge=1, le=4096)
    ] = 256
    device: Annotated[str, _about("auto, cpu, cuda or cuda:N", "worker", "up")] = "auto"
    threads: Annotated[
        int, _about("CPU threads for morphing; 0 uses every core", "worker", ge=0)
    ] = 0
    lease_seconds: Annotated[
        float, _about("how long a silent worker keeps its chunks", "worker", "up", ge=0.5, le=3600)
    ] = 8
    stall_seconds: Annotated[
        float,
        _about("a worker with work that makes no step for this long is not live", "worker", ge=2),
    ] = 120

    @property
    def model_paths(self) -> list[str]:
        return _split(self.models)

    @property
    def roots(self) -> list[str]:
        from ekgmorph.archives.listing import absolute

        return [absolute(root) for root in _split(self.archive_roots)]


def variable(field: str) -> str:
    return f"EKGMORPH_{field.upper()}"


def read_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    values = {}
    for field in msgspec.structs.fields(Settings):
        if text := environment.get(variable(field.name)):
            try:
                values[field.name] = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError as error:
                raise InputError(f"{variable(field.name)} is {text!r}: {error}") from None
    settings = Settings(**values)
    for name in ("redis_url", "store"):
        if not getattr(settings, name):
            raise InputError(
                f"set {variable(name)} or --{name.replace('_', '-')}; or run `ekgmorph up`, which "
                "brings its own Redis and store"
            )
    return settings


def _split(listed: str) -> list[str]:
    return [item.strip() for item in listed.split(",") if item.strip()]
