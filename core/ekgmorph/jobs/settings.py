"""What services and workers are told, through `EKGMORPH_*` variables or the same flags."""

import os
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from ekgmorph.errors import InputError


class Settings(msgspec.Struct, frozen=True):
    redis_url: Annotated[str, Meta(description="the Redis that holds the ledger")] = ""
    store: Annotated[str, Meta(description="a folder or s3:// prefix for inputs and results")] = ""
    models: Annotated[
        str, Meta(description="bundles to serve, separated by commas; the first is the default")
    ] = ""
    listen: Annotated[str, Meta(description="HOST:PORT; port 0 picks a free one")] = (
        "127.0.0.1:50051"
    )
    archive_roots: Annotated[
        str,
        Meta(description="folders and s3:// prefixes that callers may name, separated by commas"),
    ] = ""
    retention_hours: Annotated[
        float, Meta(ge=0, le=1e6, description="delete a job this long after it ends; 0 keeps it")
    ] = 0
    max_queued_chunks: Annotated[
        int, Meta(ge=1, description="refuse new work while this many chunks wait in its lane")
    ] = 250_000
    chunk_morphs: Annotated[
        int, Meta(ge=1, le=4096, description="about how many morphs make one chunk")
    ] = 256
    trust_redis: Annotated[
        bool, Meta(description="vouch that a managed Redis persists writes and never evicts keys")
    ] = False
    device: Annotated[str, Meta(description="auto, cpu, cuda or cuda:N")] = "auto"
    threads: Annotated[
        int, Meta(ge=0, description="CPU threads for morphing; 0 uses every core")
    ] = 0
    lease_seconds: Annotated[
        float, Meta(ge=0.5, le=3600, description="how long a silent worker keeps its chunks")
    ] = 8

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
