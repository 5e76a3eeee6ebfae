"""Opening a result folder, on any machine and with no bundle."""

import functools
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, overload

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ekgmorph.beats.rows import Row
from ekgmorph.errors import BundleError, InputError
from ekgmorph.files import check_format
from ekgmorph.model.bundle import sha256
from ekgmorph.model.runtime import cpu_graph
from ekgmorph.morph.summary import Summary
from ekgmorph.results import layout
from ekgmorph.results.morphs import Morphs
from ekgmorph.results.plan import pick_outcome

_PAGE_ROWS = 64


def read_manifest(folder: Path) -> layout.ResultManifest:
    try:
        encoded = (folder / layout.MANIFEST).read_bytes()
    except OSError:
        raise BundleError(
            f"{folder} is not a finished result folder; check the path, or repeat the interrupted "
            "command to finish it"
        ) from None
    check_format(encoded, layout.FORMAT, layout.FORMAT_VERSION)
    try:
        return msgspec.json.decode(encoded, type=layout.ResultManifest)
    except msgspec.DecodeError as error:
        raise _damaged(folder, error) from None


def open_results(
    path: str | os.PathLike[str], outcome: str | None = None, *, group: str | None = None
) -> Morphs:
    """The morphs for one outcome, and maybe one group. Arrays are read only as they are used."""
    folder = Path(path)
    manifest = read_manifest(folder)
    name = pick_outcome(list(manifest.outcomes), outcome)
    stored = manifest.outcomes[name]
    try:
        table = pq.read_table(folder / layout.TABLE, filters=[("outcome", "=", name)])
        decoder = (folder / layout.DECODER).read_bytes()
        arrays = layout.outcome_folder(folder, name)
        starts, latents, strips = (np.load(arrays / x, mmap_mode="r") for x in layout.ARRAY_FILES)
    except (OSError, ValueError, EOFError, pa.ArrowException) as error:
        raise _damaged(folder, error) from None
    if sha256(decoder) != manifest.decoder_sha256:
        raise _damaged(folder, "its decoder doesn't match its manifest")
    if {len(table), len(starts), len(latents), len(strips)} != {stored.rows}:
        raise _damaged(folder, "its table and arrays differ in length")

    scores = table["scores"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    morphs = Morphs(
        stored.origin,
        cpu_graph(decoder),
        _TableRows(table),
        starts,
        latents,
        scores.reshape(stored.rows, stored.origin.request.frames),
        table["target"].to_numpy(),
        np.array(table["status"].to_numpy(), str),
        strips,
        manifest.devices,
    )
    if group is None:
        return morphs
    _stored_summary(stored, group)
    return morphs[table["group"].to_numpy() == group]


def open_summary(
    path: str | os.PathLike[str], outcome: str | None = None, *, group: str | None = None
) -> Summary:
    """A stored summary, at once however large the run. It holds the leading 32 components."""
    folder = Path(path)
    manifest = read_manifest(folder)
    stored = _stored_summary(
        manifest.outcomes[pick_outcome(list(manifest.outcomes), outcome)], group
    )
    try:
        with np.load(folder / stored.file) as arrays:
            values = [arrays[name] for name in layout.SUMMARY_ARRAYS]
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(folder, error) from None
    return Summary(stored.statuses["reached"], stored.statuses, *values)


def read_columns(folder: Path, outcome: str, columns: list[str]) -> Any:
    """Those columns of an outcome's rows, as an Arrow table."""
    return pq.read_table(
        folder / layout.TABLE, columns=columns, filters=[("outcome", "=", outcome)]
    )


def first_failures(folder: Path, most: int) -> list[tuple[str, str]]:
    """The id and the reason of the first few inputs that failed."""
    found: dict[tuple[str, str], None] = {}
    with pq.ParquetFile(folder / layout.TABLE) as table:
        for batch in table.iter_batches(4096, columns=["id", "reason"]):
            found |= {
                (row["id"], row["reason"]): None for row in batch.to_pylist() if row["reason"]
            }
            if len(found) >= most:
                break
    return list(found)[:most]


def _stored_summary(outcome: layout.StoredOutcome, group: str | None) -> layout.StoredSummary:
    if group is not None and group not in outcome.groups:
        raise InputError(f"there is no group {group!r}; the groups are {list(outcome.groups)}")
    return outcome.summary if group is None else outcome.groups[group]


def _damaged(folder: Path, cause: object) -> BundleError:
    return BundleError(f"the result folder {folder} is damaged ({cause}); copy it again")


class _TableRows(Sequence[Row]):
    """Becomes Python objects a page at a time, as rows are asked for."""

    def __init__(self, table: Any) -> None:
        self._table = table.select(Row._fields).combine_chunks()
        self._page = functools.lru_cache(4)(self._read_page)

    def _read_page(self, number: int) -> list[Row]:
        columns = self._table.slice(number * _PAGE_ROWS, _PAGE_ROWS).to_pydict().values()
        return [
            Row(id_, position, beat, tuple(flags), reason or "")
            for id_, position, beat, flags, reason in zip(*columns, strict=True)
        ]

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(map(self._read_page, range(-(-len(self) // _PAGE_ROWS))))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        return self._page(chosen // _PAGE_ROWS)[chosen % _PAGE_ROWS]
