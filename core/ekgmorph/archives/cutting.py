"""Cutting an archive into beats on every core."""

import functools
from collections.abc import Generator, Iterable
from itertools import islice

from ekgmorph.beats.collection import rows_of_sources
from ekgmorph.beats.rows import BeatRows
from ekgmorph.beats.sources import Source
from ekgmorph.parallel import batched, map_in_processes, usable_cores
from ekgmorph.spec import BeatSpec

_SOURCES_AT_ONCE = 128


def cut_in_batches(
    sources: Iterable[Source],
    spec: BeatSpec,
    *,
    every_beat: bool = False,
    skip: int = 0,
    processes: int | None = None,
) -> Generator[BeatRows, None, None]:
    """Rows in input order, from position `skip` on. Each batch holds whole inputs."""
    batches = enumerate(batched(islice(sources, skip, None), _SOURCES_AT_ONCE))
    numbered = ((skip + index * _SOURCES_AT_ONCE, batch) for index, batch in batches)
    cut = functools.partial(_cut, spec, every_beat)
    return map_in_processes(cut, numbered, processes or usable_cores())


def _cut(spec: BeatSpec, every_beat: bool, numbered: tuple[int, list[Source]]) -> BeatRows:
    return rows_of_sources(numbered[1], spec, every_beat, first_input=numbered[0])
