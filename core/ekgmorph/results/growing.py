"""One outcome's files while a run is still adding to them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from ekgmorph.beats.rows import Row
from ekgmorph.errors import BundleError
from ekgmorph.files import make_private_folder
from ekgmorph.parallel import batched
from ekgmorph.results.layout import ARRAY_FILES
from ekgmorph.results.morphs import Morphs

_JOURNAL = "rows.jsonl"
# NumPy pads its header to this size for any shape of ours, so the row count can be filled in last.
_NPY_HEADER_BYTES = 128


class Extent(msgspec.Struct, frozen=True):
    """How much of the files is known to be whole. `cursor` says where the run goes on."""

    rows: int = 0
    journal_bytes: int = 0
    shapes: dict[str, tuple[int, ...]] = msgspec.field(
        default_factory=lambda: dict.fromkeys(ARRAY_FILES, (0,))
    )  # of one row
    devices: tuple[str, ...] = ()
    cursor: str = ""


class Entry(msgspec.Struct, frozen=True, array_like=True):
    row: Row
    status: str
    target: float | None  # JSON has no NaN
    scores: list[float | None]


class GrowingOutcome:
    """Opening it cuts off whatever was written after `extent` was taken."""

    def __init__(self, folder: Path, extent: Extent) -> None:
        make_private_folder(folder)
        self.folder = folder
        self.extent = extent
        sizes = {
            name: _NPY_HEADER_BYTES + 4 * extent.rows * math.prod(shape)
            for name, shape in extent.shapes.items()
        } | {_JOURNAL: extent.journal_bytes}
        for name, size in sizes.items():
            (folder / name).touch(0o600)
            if extent.rows and (folder / name).stat().st_size < size:
                raise BundleError(
                    f"{folder / name} has lost data; remove the folder and start again"
                )
            os.truncate(folder / name, size)

    def append(self, morphs: Morphs, cursor: str) -> None:
        columns = (morphs.status.tolist(), morphs.targets.tolist(), morphs.scores.tolist())
        journal = msgspec.json.Encoder().encode_lines(map(Entry, morphs.rows, *columns))
        arrays = {name: getattr(morphs, column) for name, column in ARRAY_FILES.items()}
        contents = {
            name: array.astype("<f4", copy=False).tobytes() for name, array in arrays.items()
        }
        for name, content in {**contents, _JOURNAL: journal}.items():
            with (self.folder / name).open("ab") as file:
                file.write(content)
        self.extent = Extent(
            self.extent.rows + len(morphs),
            self.extent.journal_bytes + len(journal),
            {name: array.shape[1:] for name, array in arrays.items()},
            tuple(sorted({*self.extent.devices, *morphs.devices})),
            cursor,
        )

    def sync(self) -> None:
        """Put the files on disk, as valid arrays of the rows so far."""
        shapes = self.extent.shapes
        for name in (*shapes, _JOURNAL):
            with (self.folder / name).open("r+b") as file:
                if name in shapes:
                    shape = (self.extent.rows, *shapes[name])
                    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                    assert file.tell() == _NPY_HEADER_BYTES
                file.flush()
                os.fsync(file.fileno())

    def entries(self, size: int) -> Iterator[list[Entry]]:
        decoder = msgspec.json.Decoder(Entry)
        with (self.folder / _JOURNAL).open("rb") as journal:
            yield from batched(map(decoder.decode, journal), size)


def remove_journals(folder: Path) -> None:
    for journal in folder.glob(f"outcomes/*/{_JOURNAL}"):
        journal.unlink()
