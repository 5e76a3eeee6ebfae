"""Writing files so that they survive a crash and stay private."""

import os
import uuid
from pathlib import Path

import msgspec

from ekgmorph.errors import BundleError

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def make_private_folder(path: Path) -> None:
    """Create `path` and its parents durably, closed to other users of the machine."""
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent)


def write_durably(path: Path, content: bytes, mode: int = 0o600) -> None:
    """After a crash `path` is either whole or as it was."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with os.fdopen(os.open(partial, _NEW_FILE, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def encode_manifest(manifest: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"


class Versioned(msgspec.Struct, frozen=True):
    """What every stored manifest starts with."""

    format: str
    format_version: int


def check_format(manifest: bytes, name: str, newest_version: int) -> None:
    """Refuse another kind of manifest, or a later release's, before its fields are parsed."""
    try:
        found = msgspec.json.decode(manifest, type=Versioned)
    except msgspec.DecodeError as error:
        raise BundleError(f"manifest.json is not that of an {name}: {error}") from None
    if found.format != name:
        raise BundleError(f"manifest.json is that of an {found.format}, not of an {name}")
    if found.format_version > newest_version:
        raise BundleError(
            f"this {name} has format version {found.format_version} and this release reads up to "
            f"{newest_version}; upgrade ekgmorph"
        )
