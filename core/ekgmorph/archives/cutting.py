"""Cutting an archive into beats on every core."""

import functools
from collections.abc import Generator, Iterable
from itertools import islice

from ekgmorph.beats.collection import rows_of_sources
from ekgmorph.beats.rows import BeatRows, Cutting
from ekgmorph.beats.sources import Source
from ekgmorph.parallel import batched, map_in_processes, usable_cores

_SOURCES_AT_ONCE = 128


def cut_in_batches(
    sources: Iterable[Source],
    cutting: Cutting,
    *,
    skip: int = 0,
    processes: int | None = None,
) -> Generator[BeatRows, None, None]:
    """Rows in input order, from position `skip` on. Each batch holds whole inputs."""
    batches = enumerate(batched(islice(sources, skip, None), _SOURCES_AT_ONCE))
    numbered = ((skip + index * _SOURCES_AT_ONCE, batch) for index, batch in batches)
    cut = functools.partial(_cut, cutting)
    return map_in_processes(cut, numbered, processes or usable_cores())


def _cut(cutting: Cutting, numbered: tuple[int, list[Source]]) -> BeatRows:
    return rows_of_sources(numbered[1], cutting, first_input=numbered[0])
