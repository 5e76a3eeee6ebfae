"""Beats cut once and kept on disk in shards, for this run and later ones."""

import functools
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.collection import rows_of_sources
from ekgmorph.beats.cutting import PIPELINE_VERSION
from ekgmorph.beats.rows import Cutting
from ekgmorph.beats.sources import ReadOptions, RecordingFile
from ekgmorph.files import make_private_folder, write_durably
from ekgmorph.model.bundle import sha256
from ekgmorph.model.strips import strip_width
from ekgmorph.parallel import batched, map_in_processes, usable_cores
from ekgmorph.recordings.reading import companion_files

_RECORDINGS_PER_SHARD = 256


class Shard(msgspec.Struct, frozen=True):
    """`{key}.npy` holds a beat for each entry of `owners`, an index into the shard's recordings."""

    key: str
    recordings: int
    owners: list[int]
    errors: dict[int, str]


@dataclass(frozen=True)
class BeatCache:
    folder: Path
    cutting: Cutting
    options: ReadOptions

    def fill(self, paths: list[str]) -> list[Shard]:
        make_private_folder(self.folder)
        groups = batched(paths, _RECORDINGS_PER_SHARD)
        shards = []
        with tqdm(desc="beats", total=len(paths), unit="recording", mininterval=1) as bar:
            for shard in map_in_processes(functools.partial(_shard, self), groups, usable_cores()):
                shards.append(shard)
                bar.update(shard.recordings)
        return shards

    def beats_file(self, key: str) -> Path:
        return self.folder / f"{key}.npy"

    def strips_file(self, key: str) -> Path:
        return self.folder / f"{key}-strips.npy"

    def gather_strips(self, shards: list[Shard], rows: Sequence[Ints], file: Path) -> Floats:
        """Those rows of each shard, in one array on disk."""
        shape = sum(map(len, rows)), strip_width(self.cutting.strips)
        strips, first = np.lib.format.open_memmap(file, "w+", np.float32, shape), 0
        for shard, own in zip(shards, rows, strict=True):
            strips[first : (first := first + len(own))] = np.load(self.strips_file(shard.key))[own]
        return strips


def _shard(cache: BeatCache, paths: list[str]) -> Shard:
    versions = [
        [_version(file) for file in (path, f"{path}.hea", *map(str, companion_files(path)))]
        for path in paths
    ]
    settings = [PIPELINE_VERSION, cache.cutting, cache.options]
    key = sha256(msgspec.json.encode([settings, paths, versions]))[:32]
    index = cache.folder / f"{key}.json"
    if index.exists() and cache.beats_file(key).exists():
        return msgspec.json.decode(index.read_bytes(), type=Shard)

    sources = [RecordingFile(path, path, cache.options) for path in paths]
    cut = rows_of_sources(sources, cache.cutting)
    # An ectopic beat doesn't show what the recording was labelled for.
    kept = [
        i for i, row in enumerate(cut.rows) if not row.reason and "atypical_beat" not in row.flags
    ]
    errors = {row.input: row.reason for row in cut.rows if row.reason}
    shard = Shard(key, len(paths), [cut.rows[i].input for i in kept], errors)
    for file, array in ((cache.strips_file(key), cut.strips), (cache.beats_file(key), cut.signal)):
        np.save(buffer := io.BytesIO(), array[kept])
        write_durably(file, buffer.getvalue())
    write_durably(index, msgspec.json.encode(shard))
    return shard


def _version(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_mode
