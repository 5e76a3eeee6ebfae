"""Writing a result folder as morphs arrive, so that an interrupted run can go on."""

import contextlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ekgmorph.arrays import Ints
from ekgmorph.errors import ConflictError
from ekgmorph.files import encode_manifest, make_private_folder, write_durably
from ekgmorph.model.bundle import sha256
from ekgmorph.model.executor import Graph
from ekgmorph.morph.frames import FRAME_RULE, Frames
from ekgmorph.morph.stepping import STATUSES
from ekgmorph.morph.summary import SummaryBuilder
from ekgmorph.results import layout
from ekgmorph.results.growing import Entry, Extent, GrowingOutcome, remove_journals
from ekgmorph.results.morphs import Morphs, Origin
from ekgmorph.results.plan import Options

_UNFINISHED = "unfinished.json"
_LOCK = ".lock"
_CHECKPOINT_EVERY_S = 1.0
_ROWS_PER_GROUP = 4096
_ROWS_MAPPED_AT_ONCE = 512


class _Checkpoint(msgspec.Struct):
    run: str
    request_id: str
    job: str
    extents: dict[str, Extent]


class ResultWriter:
    """Get one from `writing`. `request_id` and `job` tie a resumed run to its job on a server."""

    def __init__(self, folder: Path, checkpoint: _Checkpoint) -> None:
        self.folder = folder
        self.run, self.request_id, self.job = checkpoint.run, checkpoint.request_id, checkpoint.job
        self._outcomes = {
            name: GrowingOutcome(layout.outcome_folder(folder, name), extent)
            for name, extent in checkpoint.extents.items()
        }
        self._extents = checkpoint.extents
        self.may_have_job = False
        self._saved_at = time.monotonic()

    def cursor(self, outcome: str) -> str:
        return self._extents[outcome].cursor

    def append(self, morphs: Sequence[Morphs], cursor: str) -> None:
        """Add these together or, if interrupted, not at all."""
        for part in morphs:
            self._outcomes[part.outcome].append(part, cursor)
        self._extents = {name: outcome.extent for name, outcome in self._outcomes.items()}
        if time.monotonic() - self._saved_at > _CHECKPOINT_EVERY_S:
            self.checkpoint()

    def checkpoint(self) -> None:
        for outcome in self._outcomes.values():
            outcome.sync()
        state = _Checkpoint(self.run, self.request_id, self.job, self._extents)
        write_durably(self.folder / _UNFINISHED, msgspec.json.encode(state))
        self._saved_at = time.monotonic()

    def stop(self) -> None:
        """Keep what is done. If that is nothing, free the folder for a corrected command."""
        if (self.folder / layout.MANIFEST).exists():
            return
        if self.job or any(extent.cursor for extent in self._extents.values()) or self.may_have_job:
            self.checkpoint()
        else:
            shutil.rmtree(self.folder / "outcomes")
            (self.folder / _UNFINISHED).unlink()

    def finish(
        self,
        origins: Sequence[Origin],
        decoder: Graph,
        inputs: int,
        options: Options,
        group_of: Callable[[str], str | None] = lambda _id: None,
    ) -> None:
        """Write the table and the summaries, then the manifest that marks the folder as whole."""
        self.checkpoint()
        stored = {}
        (self.folder / layout.TABLE).touch(0o600)
        with (self.folder / layout.TABLE).open("wb") as file:
            with pq.ParquetWriter(file, layout.TABLE_SCHEMA, compression="zstd") as table:
                for origin in origins:
                    name = origin.request.outcome
                    stored[name] = self._finish_outcome(origin, decoder, table, group_of)
            file.flush()
            os.fsync(file.fileno())
        write_durably(self.folder / layout.DECODER, decoder.serialized)
        manifest = layout.ResultManifest(
            layout.FORMAT,
            layout.FORMAT_VERSION,
            run=self.run,
            inputs=inputs,
            cohort=options.cohort,
            every_beat=options.every_beat,
            devices=tuple(sorted({d for extent in self._extents.values() for d in extent.devices})),
            frame_rule=FRAME_RULE,
            decoder_sha256=sha256(decoder.serialized),
            outcomes=stored,
        )
        write_durably(self.folder / layout.MANIFEST, encode_manifest(manifest))
        (self.folder / _UNFINISHED).unlink()
        remove_journals(self.folder)

    def _finish_outcome(
        self, origin: Origin, decoder: Graph, table: Any, group_of: Callable[[str], str | None]
    ) -> layout.StoredOutcome:
        name = origin.request.outcome
        outcome = self._outcomes[name]
        status = np.empty(outcome.extent.rows, np.int8)
        member = np.empty(outcome.extent.rows, np.int32)
        numbers: dict[str | None, int] = {}
        first = 0
        for entries in outcome.entries(_ROWS_PER_GROUP):
            groups = [group_of(entry.row.id) for entry in entries]
            table.write_table(_as_table(name, entries, groups))
            here = slice(first, first := first + len(entries))
            status[here] = [STATUSES.index(entry.status) for entry in entries]
            member[here] = [numbers.setdefault(group, len(numbers)) for group in groups]

        def summarise(rows: Ints, file: str) -> layout.StoredSummary:
            builder = SummaryBuilder(origin.spec.shape)
            for start in range(0, len(rows), _ROWS_MAPPED_AT_ONCE):
                block = rows[start : start + _ROWS_MAPPED_AT_ONCE]
                # Mapped afresh, so that the pages already read don't pile up in this process.
                beats, latents = (
                    np.load(outcome.folder / f"{x}.npy", "r") for x in ("beats", "latents")
                )
                ends = latents[block[:, None], [0, -1]]
                frames = Frames(beats[block], ends, decoder, origin.keep)
                builder.add(frames, np.array(STATUSES)[status[block]])
            summary = builder.build()
            write_durably(outcome.folder / file, layout.encode_summary(summary))
            return layout.StoredSummary(f"outcomes/{name}/{file}", summary.statuses)

        by_group = {
            group: summarise(np.flatnonzero(member == numbers[group]), f"summary-{index}.npz")
            for index, group in enumerate(sorted(group for group in numbers if group is not None))
        }
        overall = summarise(np.arange(len(status)), "summary.npz")
        return layout.StoredOutcome(origin, len(status), overall, by_group)


@contextlib.contextmanager
def writing(folder: Path, run: str, outcomes: Sequence[str]) -> Iterator[ResultWriter]:
    """Start a result folder, or go on with one that the same `run` left unfinished."""
    check_free(folder)
    make_private_folder(folder)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ConflictError(f"another run is writing {folder}; choose another folder") from None
    try:
        writer = ResultWriter(folder, _resume_or_start(folder, run, outcomes))
        try:
            yield writer
        except BaseException:
            with contextlib.suppress(OSError):  # a full disk leaves the previous checkpoint
                writer.stop()
            raise
    finally:
        lock.release()
        if not (folder / _UNFINISHED).exists():
            (folder / _LOCK).unlink(missing_ok=True)


def check_free(folder: Path) -> None:
    if folder.is_file() or (folder / layout.MANIFEST).exists():
        raise ConflictError(
            f"{folder} already exists and is never overwritten; choose another folder"
        )
    is_ours = not folder.exists() or (folder / _UNFINISHED).exists()
    if not is_ours and any(not item.name.startswith(".") for item in folder.iterdir()):
        raise ConflictError(f"{folder} holds other files; choose a new or empty folder")


def save_morphs(morphs: Morphs, folder: Path) -> None:
    with writing(folder, uuid.uuid4().hex, [morphs.outcome]) as writer:
        for first in range(0, max(1, len(morphs)), _ROWS_PER_GROUP):
            writer.append([morphs[first : first + _ROWS_PER_GROUP]], "")
        inputs = len({row.input for row in morphs.rows})
        every_beat = any(row.beat is not None for row in morphs.rows)
        writer.finish(
            [morphs.origin],
            morphs.decoder,
            inputs,
            Options((morphs.outcome,), morphs.origin.request, every_beat),
        )


def _resume_or_start(folder: Path, run: str, outcomes: Sequence[str]) -> _Checkpoint:
    check_free(folder)  # again, now that no other run can be finishing
    if not (folder / _UNFINISHED).exists():
        fresh = _Checkpoint(run, uuid.uuid4().hex, "", dict.fromkeys(outcomes, Extent()))
        write_durably(folder / _UNFINISHED, msgspec.json.encode(fresh))
    checkpoint = msgspec.json.decode((folder / _UNFINISHED).read_bytes(), type=_Checkpoint)
    if checkpoint.run != run:
        raise ConflictError(
            f"{folder} holds an unfinished run with another model, other options or other inputs; "
            "repeat that run's command to finish it, or choose another folder"
        )
    return checkpoint


def _as_table(outcome: str, entries: list[Entry], groups: list[str | None]) -> Any:
    columns: Mapping[str, list[Any]] = {
        "id": [entry.row.id for entry in entries],
        "input": [entry.row.input for entry in entries],
        "beat": [entry.row.beat for entry in entries],
        "group": groups,
        "outcome": [outcome] * len(entries),
        "status": [entry.status for entry in entries],
        "reason": [entry.row.reason or None for entry in entries],
        "flags": [entry.row.flags for entry in entries],
        "start_score": [entry.scores[0] for entry in entries],
        "end_score": [entry.scores[-1] for entry in entries],
        "target": [entry.target for entry in entries],
        "scores": [entry.scores for entry in entries],
    }
    return pa.table(columns, layout.TABLE_SCHEMA)
