"""The format of a result folder."""

import io
import re
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from ekgmorph.errors import InputError
from ekgmorph.files import Versioned
from ekgmorph.model.manifest import NAME_PATTERN
from ekgmorph.morph.summary import Summary
from ekgmorph.results.morphs import Origin

FORMAT = "ekgmorph result folder"
FORMAT_VERSION = 1

MANIFEST = "manifest.json"
TABLE = "table.parquet"
DECODER = "decoder.onnx"
STORED_COMPONENTS = 32
# In each outcome's folder, with the attribute of `Morphs` that they hold.
ARRAY_FILES = {"beats.npy": "starts", "latents.npy": "latents", "strips.npy": "strips"}

TABLE_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("input", pa.int64()),
        ("beat", pa.int32()),
        ("group", pa.string()),
        ("outcome", pa.string()),
        ("status", pa.string()),
        ("reason", pa.string()),
        ("flags", pa.list_(pa.string())),
        ("start_score", pa.float64()),
        ("end_score", pa.float64()),
        ("target", pa.float64()),
        ("scores", pa.list_(pa.float64())),
    ]
)
SUMMARY_ARRAYS = ("mean", "std", "eigenvalues", "components")


class StoredSummary(msgspec.Struct, frozen=True):
    file: str
    statuses: dict[str, int]


class StoredOutcome(msgspec.Struct, frozen=True):
    """Its rows lie together in the table, in the order of its `ARRAY_FILES`."""

    origin: Origin
    rows: int
    summary: StoredSummary
    groups: dict[str, StoredSummary]


class ResultManifest(Versioned, frozen=True):
    run: str  # a digest of the model, the options and the inputs
    inputs: int
    cohort: str
    every_beat: bool
    devices: tuple[str, ...]
    frame_rule: str
    decoder_sha256: str
    outcomes: dict[str, StoredOutcome]


def outcome_folder(folder: Path, outcome: str) -> Path:
    if not re.fullmatch(NAME_PATTERN, outcome):
        raise InputError(f"{outcome!r} is not the name of an outcome; see `ekgmorph models`")
    return folder / "outcomes" / outcome


def encode_summary(summary: Summary) -> bytes:
    buffer = io.BytesIO()
    leading = summary.leading(STORED_COMPONENTS)
    np.savez(buffer, **{name: getattr(leading, name) for name in SUMMARY_ARRAYS})
    return buffer.getvalue()
