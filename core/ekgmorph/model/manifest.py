"""What a bundle says about itself."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.errors import InputError
from ekgmorph.files import Versioned
from ekgmorph.model.strips import StripSpec
from ekgmorph.spec import BeatSpec

FORMAT = "ekgmorph bundle"
FORMAT_VERSION = 1
# Of models and outcomes, whose names become those of folders and ledger fields.
NAME_PATTERN = r"\w[\w.-]{0,63}"

Kind = Literal["binary", "numeric"]


class Head(msgspec.Struct, frozen=True):
    """Column `index` of the scores that the graph `{network}.onnx` gives."""

    network: str
    index: int


class Reference(msgspec.Struct, frozen=True):
    """Scores of patients held out of the fit: logits if binary, else in the outcome's unit.

    With no patients, `count` is 0 and the figures are those of synthetic beats.
    """

    count: int
    std: float
    low: float
    high: float
    percentiles: tuple[float, ...]  # 0 to 100


class Scorer(msgspec.Struct, frozen=True):
    head: Head
    reference: Reference
    is_smooth: bool = False  # its gradient never jumps, as a ReLU's does


class Outcome(msgspec.Struct, frozen=True):
    kind: Kind
    unit: str
    predictor: Scorer
    judge: Scorer | None = None
    trend_knots: tuple[float, ...] = ()  # the scores at which the outcome's trend file is given

    def to_unit(self, scores: Floats) -> Floats:
        """Raw scores as probabilities, or in the outcome's unit. Float64, lest they saturate."""
        values = np.asarray(scores, np.float64)
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-values)) if self.kind == "binary" else values

    def to_score(self, values: Floats) -> Floats:
        """The inverse of `to_unit`; not finite for a probability outside 0 to 1."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) - np.log1p(-values) if self.kind == "binary" else values


class LatentSpace(msgspec.Struct, frozen=True):
    """Statistics of the training beats' latent means.

    Real beats lie within `radius` of 0, and are reconstructed within an RMS of `largest_error`.
    """

    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    radius: float
    largest_error: float


class Manifest(Versioned, frozen=True):
    name: str
    shape: tuple[int, ...]
    spec: BeatSpec | None  # None for a model of arrays that are not EKG beats
    outcomes: dict[Annotated[str, msgspec.Meta(pattern=rf"^{NAME_PATTERN}\Z")], Outcome]
    provenance: dict[str, Any]
    metrics: dict[str, Any]
    files: dict[str, str]  # name -> SHA-256
    latent: LatentSpace
    # For each network that scores a strip rather than a beat.
    strips: dict[str, StripSpec] = msgspec.field(default_factory=dict)

    def takes_strip(self, outcome: str) -> bool:
        return self.outcome(outcome).predictor.head.network in self.strips

    def outcome(self, name: str) -> Outcome:
        if name not in self.outcomes:
            raise InputError(f"unknown outcome {name!r}; this model has {', '.join(self.outcomes)}")
        return self.outcomes[name]
