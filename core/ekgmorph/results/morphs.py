"""The result of morphing, the same by every route."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import BeatRows, Row
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.executor import Graph
from ekgmorph.model.networks import Networks
from ekgmorph.morph.engine import morph_arrays
from ekgmorph.morph.frames import Frames
from ekgmorph.morph.keeping import Keep, keep_for
from ekgmorph.morph.polylines import Polylines
from ekgmorph.morph.request import MorphRequest
from ekgmorph.morph.stepping import FAILED, STATUSES
from ekgmorph.morph.summary import Summary, SummaryBuilder
from ekgmorph.spec import BeatSpec

if TYPE_CHECKING:
    from ekgmorph.beats.measurements import Measurements


class Origin(msgspec.Struct, frozen=True):
    """What was asked of which model."""

    model_name: str
    model_digest: str
    spec: BeatSpec
    request: MorphRequest
    unit: str

    @property
    def keep(self) -> Keep:
        return keep_for(self.request, self.spec)

    @classmethod
    def of(cls, bundle: Bundle, request: MorphRequest) -> "Origin":
        unit = bundle.manifest.outcome(request.outcome).unit
        return cls(bundle.manifest.name, bundle.digest, bundle.spec, request, unit)


@dataclass(frozen=True, eq=False, repr=False)
class Morphs:
    """One morph per row. Index it like an array to take some of them.

    Scores and targets are in the outcome's unit. A `failed` row has a reason, and NaN for
    whatever could not be computed.
    """

    origin: Origin
    decoder: Graph
    rows: Sequence[Row]
    starts: Floats  # [n, leads, samples]
    latents: Floats  # [n, frames, latents]
    scores: Floats  # [n, frames]
    targets: Floats  # [n]
    status: NDArray[np.str_]  # [n]
    strips: Floats  # [n, values]: the source strips, if a predictor took them
    devices: tuple[str, ...]

    @property
    def frames(self) -> Frames:
        """`[n, frames, leads, samples]`; frame 0 is the input beat itself."""
        return Frames(self.starts, self.latents, self.decoder, self.origin.keep)

    @property
    def ids(self) -> list[str]:
        return [row.id for row in self.rows]

    @property
    def flags(self) -> list[tuple[str, ...]]:
        return [row.flags for row in self.rows]

    @property
    def reasons(self) -> list[str]:
        return [row.reason for row in self.rows]

    @property
    def outcome(self) -> str:
        return self.origin.request.outcome

    @property
    def spec(self) -> BeatSpec:
        return self.origin.spec

    @cached_property
    def summary(self) -> Summary:
        builder = SummaryBuilder(self.spec.shape)
        builder.add(self.frames, self.status)
        return builder.build()

    @cached_property
    def measurements(self) -> "Measurements":
        """Intervals, axis and amplitudes, each `[n, 2]`: before the morph, then after it."""
        from ekgmorph.beats.measurements import measure

        return measure(self.frames[:, [0, -1]], self.spec)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result folder for `open_results`."""
        from ekgmorph.results.writing import save_morphs

        save_morphs(self, Path(path))

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, key: int | slice | ArrayLike) -> "Morphs":
        if isinstance(key, slice):  # it gives views, as in NumPy
            rows = [self.rows[index] for index in range(len(self))[key]]
        else:
            key = np.atleast_1d(np.arange(len(self))[key])  # type: ignore[index]
            rows = [self.rows[index] for index in key.tolist()]
        columns: dict[str, Any] = {name: getattr(self, name)[key] for name in _ARRAYS}
        return Morphs(self.origin, self.decoder, rows, **columns, devices=self.devices)

    def __repr__(self) -> str:
        return f"Morphs({self.outcome!r}, {dict(Counter(self.status.tolist()))})"


_ARRAYS = ("starts", "latents", "scores", "targets", "status", "strips")
_STATUS_TYPE = np.array(STATUSES).dtype


def join_morphs(parts: Iterable[Morphs], likely_rows: int | None = None) -> Morphs:
    """Given `likely_rows`, each part is dropped once it is copied, which halves the memory used."""
    if likely_rows is None:
        likely_rows = sum(map(len, parts := list(parts)))
    rows: list[Row] = []
    devices: set[str] = set()
    columns: dict[str, Any] = {}
    for part in parts:
        first, end = len(rows), len(rows) + len(part)
        for name in _ARRAYS:
            own, whole = getattr(part, name), columns.get(name)
            if whole is None or len(whole) < end:
                size = max(likely_rows, end + first)
                kind = _STATUS_TYPE if name == "status" else own.dtype
                columns[name] = np.empty((size, *own.shape[1:]), kind)
                if whole is not None:
                    columns[name][:first] = whole[:first]
            columns[name][first:end] = own
        rows += part.rows
        devices.update(part.devices)
    columns = {name: whole[: len(rows)] for name, whole in columns.items()}
    return replace(part, rows=rows, devices=tuple(sorted(devices)), **columns)


def morph_rows(networks: Networks, beats: BeatRows, request: MorphRequest) -> Morphs:
    shape = len(beats), request.frames, len(networks.latent_covariance)
    return morph_along_lines(networks, beats, request, None, np.empty(shape, np.float32))[0]


def morph_along_lines(
    networks: Networks,
    beats: BeatRows,
    request: MorphRequest,
    before_step: Callable[[], None] | None,
    into: Floats | None = None,
) -> tuple[Morphs, Polylines]:
    """Without `into`, the morphs have no latents, and the lines stand for them."""
    strips = networks.strips_for([request.outcome, *request.held], len(beats), beats.strips)
    result = morph_arrays(networks, beats.signal, request, strips, before_step, into=into)
    rows = list(beats.rows)
    for index in np.flatnonzero(result.poorly_reconstructed):
        rows[index] = rows[index]._replace(flags=(*rows[index].flags, "poor_reconstruction"))
    for index in np.flatnonzero(result.status == FAILED):
        if not rows[index].reason:
            rows[index] = rows[index]._replace(reason=_why_failed(result.scores[index, 0], request))
    morphs = Morphs(
        Origin.of(networks.bundle, request),
        networks.cpu_decoder,
        rows,
        beats.signal,
        np.empty((len(beats), request.frames, 0), np.float32) if into is None else into,
        result.scores,
        result.targets,
        np.array(STATUSES)[result.status],
        strips,
        (networks.device,),
    )
    return morphs, result.lines


def _why_failed(start_score: float, request: MorphRequest) -> str:
    if request.by is not None and 0 <= start_score <= 1 and not 0 < start_score + request.by < 1:
        return (
            f"its probability of {start_score:.3g} cannot change by {request.by:g}; choose a "
            "smaller change, or a target"
        )
    return "the model's score is not finite for this beat; check that it is a real EKG"
