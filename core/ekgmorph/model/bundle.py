"""Reading and writing a bundle: a manifest and the ONNX graphs that it vouches for."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ekgmorph.errors import BundleError, ConflictError
from ekgmorph.files import check_format, encode_manifest, write_durably
from ekgmorph.model.manifest import FORMAT, FORMAT_VERSION, Manifest
from ekgmorph.spec import BeatSpec

SHIPPED = Path(__file__).with_name("shipped")
MANIFEST = "manifest.json"


@dataclass(frozen=True, eq=False)
class Bundle:
    """`files` holds every file's bytes. `digest` is the manifest's, so it covers them all."""

    manifest: Manifest = field(repr=False)
    files: Mapping[str, bytes] = field(repr=False)
    digest: str

    @property
    def graphs(self) -> dict[str, bytes]:
        """Every file but the manifest."""
        return {name: self.files[name] for name in self.manifest.files}

    @property
    def spec(self) -> BeatSpec:
        if self.manifest.spec is None:
            raise BundleError(f"model {self.manifest.name!r} was not trained on EKG beats")
        return self.manifest.spec


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def make_bundle(manifest: Manifest, graphs: Mapping[str, bytes]) -> Bundle:
    digests = {name: sha256(content) for name, content in graphs.items()}
    encoded = encode_manifest(msgspec.structs.replace(manifest, files=digests))
    return fetch_bundle({**graphs, MANIFEST: encoded}.__getitem__)


def parse_manifest(encoded: bytes) -> Manifest:
    check_format(encoded, FORMAT, FORMAT_VERSION)
    try:
        return msgspec.json.decode(encoded, type=Manifest)
    except msgspec.DecodeError as error:
        raise BundleError(f"the bundle's manifest is damaged: {error}") from None


def fetch_bundle(fetch: Callable[[str], bytes]) -> Bundle:
    """Load a bundle through `fetch(file name)`, and verify every file."""
    files = {MANIFEST: fetch(MANIFEST)}
    manifest = parse_manifest(files[MANIFEST])
    for name, digest in manifest.files.items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise BundleError(f"the bundle lists {name!r}, which is not a plain file name")
        files[name] = fetch(name)
        if sha256(files[name]) != digest:
            raise BundleError(f"{name} doesn't match the bundle's manifest; copy the bundle again")
    return Bundle(manifest, files, sha256(files[MANIFEST]))


def read_bundle(folder: str | os.PathLike[str] | None = None) -> Bundle:
    root = SHIPPED if folder is None else Path(folder)
    try:
        return fetch_bundle(lambda name: (root / name).read_bytes())
    except OSError as error:
        raise BundleError(
            f"cannot read {error.filename} ({error.strerror}); give the folder that "
            "`ekgmorph train` wrote"
        ) from None


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """The folder appears whole or not at all, and never replaces another."""
    if folder.exists() and any(folder.iterdir()):
        raise ConflictError(f"{folder} already exists; choose another folder or remove it")
    staging = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}.partial")
    staging.mkdir(parents=True)
    try:
        for name, content in bundle.files.items():
            write_durably(staging / name, content, 0o666)
        staging.replace(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
