"""Who can explain stored morphs, since a result folder holds no predictor."""

from typing import Protocol

from ekgmorph.api import load_model
from ekgmorph.evidence.evidence import Evidence
from ekgmorph.model.bundle import MANIFEST, SHIPPED, sha256
from ekgmorph.results.morphs import Morphs


class Explainer(Protocol):
    """A `Model` or a `Client`."""

    def explain(self, morphs: Morphs) -> Evidence: ...


def shipped_explainer(digest: str) -> Explainer | None:
    """The shipped model, if it is the one with this digest."""
    return load_model() if digest == sha256((SHIPPED / MANIFEST).read_bytes()) else None
