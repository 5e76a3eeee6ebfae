"""Bundles in the store, by digest, so that any worker can run any job's own model."""

import re

from ekgmorph.errors import BundleError, NotFoundError
from ekgmorph.jobs.store import Store
from ekgmorph.model.bundle import MANIFEST, Bundle, fetch_bundle


def publish_bundle(store: Store, bundle: Bundle) -> None:
    """The manifest goes last, so a bundle that can be found is whole."""
    try:
        stored_bundle(store, bundle.digest)
    except (NotFoundError, BundleError):
        for name in (*bundle.manifest.files, MANIFEST):
            store.put(_key(bundle.digest, name), bundle.files[name])


def stored_bundle(store: Store, digest: str) -> Bundle:
    try:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise KeyError(digest)
        bundle = fetch_bundle(lambda name: store.get(_key(digest, name)))
    except KeyError:
        raise NotFoundError(f"there is no model {digest[:80]!r}") from None
    if bundle.digest != digest:
        raise BundleError(f"the store's copy of model {digest} is damaged; serve the bundle again")
    return bundle


def _key(digest: str, name: str) -> str:
    return f"models/{digest}/{name}"
