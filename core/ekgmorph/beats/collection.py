"""The beats of many recordings, and turning whatever a caller has into rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import BeatRows, Cutting, Row, as_float_array, rows_of_array, with_flags
from ekgmorph.beats.sources import Source, SourceLike, as_sources, is_source
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.recordings.recording import Recording
from ekgmorph.spec import BeatSpec


@dataclass(frozen=True, eq=False)
class Beats:
    """Beats in a model's spec. Index it like an array to take some of them.

    `signal` is `[n, leads, samples]`. `times_s[i]` holds the times, in its recording, of the
    complexes that make up beat `i`. `errors` maps each recording that gave no beat to the reason.
    """

    spec: BeatSpec
    signal: Floats = field(repr=False)
    rows: Sequence[Row] = field(repr=False)
    times_s: Sequence[Floats] = field(repr=False)
    sources: Sequence[Source] = field(repr=False)
    errors: dict[str, str] = field(repr=False)
    strips: Floats = field(repr=False)

    @property
    def ids(self) -> list[str]:
        return [row.id for row in self.rows]

    @property
    def flags(self) -> list[tuple[str, ...]]:
        return [row.flags for row in self.rows]

    def recording(self, index: int) -> Recording:
        """The recording of beat `index`, read again if it was given as a path."""
        return next(r for r in _recordings(self.sources[index]) if r.id == self.rows[index].id)

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.signal, dtype, copy=copy)

    def __getitem__(self, key: int | slice | ArrayLike) -> "Beats":
        chosen = np.atleast_1d(np.arange(len(self))[key]).tolist()  # type: ignore[index]
        return replace(
            self,
            signal=self.signal[chosen],
            strips=self.strips[chosen],
            rows=[self.rows[index] for index in chosen],
            times_s=[self.times_s[index] for index in chosen],
            sources=[self.sources[index] for index in chosen],
        )


BeatsLike = Beats | ArrayLike | SourceLike | Iterable[SourceLike]


def collect_beats(sources: Iterable[Source], cutting: Cutting) -> Beats:
    parts, times_s, owners, errors = [], [], [], {}
    for source, part, times in _cut_each(sources, cutting, first_input=0):
        if part.rows[0].reason:
            errors[part.rows[0].id] = part.rows[0].reason
        else:
            parts.append(part)
            times_s += times
            owners += [source] * len(part)
    joined = BeatRows.join(parts, cutting)
    return Beats(cutting.spec, joined.signal, joined.rows, times_s, owners, errors, joined.strips)


def rows_of_sources(sources: Iterable[Source], cutting: Cutting, first_input: int = 0) -> BeatRows:
    """At least one row for each source, in order."""
    return BeatRows.join([part for _, part, _ in _cut_each(sources, cutting, first_input)], cutting)


def sort_input(beats: BeatsLike) -> Beats | Floats | Iterator[Source]:
    """Tell `Beats` from a plain array, and both from recordings that are still to be cut."""
    if isinstance(beats, Beats):
        return beats
    if is_source(beats):
        return as_sources(beats)  # type: ignore[arg-type]
    if isinstance(beats, Iterable) and not hasattr(beats, "__array__"):
        items: Iterator[Any] = iter(beats)
        first = list(islice(items, 1))
        if not first or is_source(first[0]):
            return as_sources(chain(first, items))
        return as_float_array([*first, *items])
    return as_float_array(beats)


def as_rows(beats: BeatsLike, cutting: Cutting) -> BeatRows:
    given = sort_input(beats)
    if isinstance(given, Beats):
        check_spec(given.spec, cutting.spec)
        return with_flags(
            rows_of_array(given.signal, cutting, given.rows, given.strips), given.spec
        )
    if isinstance(given, np.ndarray):
        return with_flags(rows_of_array(given, cutting), cutting.spec)
    return rows_of_sources(given, cutting)


def check_spec(cut_as: BeatSpec, spec: BeatSpec) -> None:
    if cut_as != spec:
        raise InputError(
            f"these beats were cut as {cut_as}, but the model takes {spec}; cut them again with "
            "this model, or pass the recordings"
        )


def require_beats(rows: Sequence[Row]) -> None:
    """For answers that have no place for a reason."""
    for row in rows:
        if row.reason:
            raise RecordingError(f"recording {row.id!r} gave no beat: {row.reason}")


def _recordings(source: Source) -> list[Recording]:
    return [source] if isinstance(source, Recording) else source.read()


def _cut_each(
    sources: Iterable[Source], cutting: Cutting, first_input: int
) -> Iterator[tuple[Source, BeatRows, list[Floats]]]:
    for position, source in enumerate(sources, first_input):
        try:
            recordings = _recordings(source)
        except RecordingError as error:
            failed = Row(source.id, position, reason=str(error))
            yield source, BeatRows.failed([failed], cutting), []
            continue
        for recording in recordings:
            yield source, *_cut_one(recording, cutting, position)


def _cut_one(
    recording: Recording, cutting: Cutting, position: int
) -> tuple[BeatRows, list[Floats]]:
    # SciPy takes a second to import, and ready-cut beats don't need it.
    from ekgmorph.beats.cutting import cut_beats, cut_strips

    try:
        cut = cut_beats(recording, cutting.spec, every_beat=cutting.every_beat)
        strips = cut_strips(recording, cut, cutting.strips)
    except RecordingError as error:
        return BeatRows.failed([Row(recording.id, position, reason=str(error))], cutting), []
    rows = [
        Row(recording.id, position, number if cutting.every_beat else None, flags)
        for number, flags in enumerate(cut.flags)
    ]
    return BeatRows(rows, cut.signal, strips), cut.times_s
