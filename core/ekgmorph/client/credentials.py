"""How a client proves who it is, and checks whom it is talking to."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from ekgmorph.addresses import is_loopback
from ekgmorph.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Credentials:
    """`ca`, `cert` and `key` are PEM files. Each falls back on its `EKGMORPH_*` variable."""

    token: str = field(repr=False)
    ca: str
    cert: str
    key: str

    @classmethod
    def of(
        cls, token: str | None, ca: PathLike | None, cert: PathLike | None, key: PathLike | None
    ) -> "Credentials":
        given = {"TOKEN": token, "CA": ca, "CERT": cert, "KEY": key}
        token, *files = (
            os.environ.get(f"EKGMORPH_{name}", "") if value is None else os.fspath(value)
            for name, value in given.items()
        )
        if not (token := token.strip()).isascii() or not token.isprintable():
            raise InputError("the token holds characters that no token has; copy it again")
        if bool(files[1]) != bool(files[2]):
            raise InputError("a client certificate and its key go together; give both")
        return cls(token, *files)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def channel(self, address: str, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
        """Nothing leaves this machine unencrypted."""
        if is_loopback(address) and not (self.ca or self.cert):
            return grpc.insecure_channel(address, options)
        ca, key, cert = (
            read_pem(path) if path else None for path in (self.ca, self.key, self.cert)
        )
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, cert), options)


def read_pem(path: str) -> bytes:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check its path") from None
    if b"-----BEGIN" not in content:
        raise InputError(f"{path} is not a PEM file; convert it with openssl")
    return content
