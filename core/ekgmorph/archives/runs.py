"""Morphing an archive into a result folder, here or on a server. A repeated run resumes."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import msgspec
from tqdm import tqdm

from ekgmorph.archives.archive import Archive
from ekgmorph.archives.cutting import cut_in_batches
from ekgmorph.archives.groups import GroupOf, no_groups
from ekgmorph.errors import JobStateError, NotFoundError, UnavailableError
from ekgmorph.model.networks import Networks
from ekgmorph.results.morphs import Origin, morph_rows
from ekgmorph.results.plan import Options, make_plan
from ekgmorph.results.writing import ResultWriter, check_free, writing

if TYPE_CHECKING:
    from ekgmorph.client.client import Client
    from ekgmorph.client.job import Job

_ROWS_AT_ONCE = 1024


def run_here(
    networks: Networks, archive: Archive, options: Options, out: Path, group_of: GroupOf = no_groups
) -> None:
    bundle = networks.bundle
    plan = make_plan(bundle.manifest, bundle.digest, options)
    check_free(out)
    inputs, listing = _survey(archive)
    with writing(out, _digest(plan, archive.options, listing), plan.outcomes) as writer:
        # The batch to go on with, and how many of its rows are already written.
        skip, done = map(int, (writer.cursor(plan.outcomes[0]) or "0:0").split(":"))
        processes = networks.blocks.threads if networks.device == "cpu" else None
        batches = cut_in_batches(archive, plan.cutting(bundle), skip=skip, processes=processes)
        with _progress(inputs, skip) as bar, contextlib.closing(batches):
            for batch in batches:
                first, last = batch.rows[0].input, batch.rows[-1].input
                for start in range(done, len(batch), _ROWS_AT_ONCE):
                    stop = start + _ROWS_AT_ONCE
                    part = batch[start:stop]
                    chosen = zip(plan.select(networks, part), plan.requests, strict=True)
                    morphs = [morph_rows(networks, beats, request) for beats, request in chosen]
                    writer.append(
                        morphs, f"{first}:{stop}" if stop < len(batch) else f"{last + 1}:0"
                    )
                done = 0
                bar.update(last + 1 - first)
        origins = [Origin.of(bundle, request) for request in plan.requests]
        writer.finish(origins, networks.cpu_decoder, inputs, plan.options, group_of)


def run_on_server(
    client: "Client",
    model: str,
    archive: Archive,
    options: Options,
    out: Path,
    group_of: GroupOf = no_groups,
) -> "Job":
    check_free(out)
    listing = archive.patterns if client.can_list(archive) else _survey(archive)[1]
    run = _digest(client.address, model, options, archive.options, listing, archive.pseudonym_key)
    with writing(out, run, options.outcomes) as writer:
        if not writer.job:
            try:
                writer.job = client.submit_options(archive, options, model, writer.request_id).id
            except (UnavailableError, KeyboardInterrupt):
                writer.may_have_job = True  # only the answer may have been lost
                raise
            writer.checkpoint()
        job = client.job(writer.job)
        try:
            _download(job, writer, group_of)
        except (NotFoundError, JobStateError) as error:
            raise type(error)(f"{error}. Remove {out} to start afresh") from None
    return job


def fetch_job(job: "Job", out: Path, group_of: GroupOf = no_groups) -> None:
    with writing(out, _digest(job.id), list(job.status().options.outcomes)) as writer:
        _download(job, writer, group_of)


def _download(job: "Job", writer: ResultWriter, group_of: GroupOf) -> None:
    status = job.status()
    outcomes = status.options.outcomes
    # One outcome's stream follows the workers. The others then only have to be copied.
    for index, outcome in enumerate(outcomes):
        with _progress(status.inputs, 0, f"fetching {outcome}" if index else "morphing") as bar:
            for morphs, cursor in job.stream_from(outcome, writer.cursor(outcome)):
                writer.append([morphs], cursor)
                bar.update(int(cursor.partition(":")[0]) - bar.n)
    origins, decoder = job.origins()
    writer.finish(origins, decoder, status.inputs, status.options, group_of)


def _survey(archive: Archive) -> tuple[int, str]:
    """How many inputs there are, and a digest that changes if any is added, moved or edited."""
    count, digest = 0, hashlib.sha256()
    for file in archive:
        count += 1
        version: tuple[int, ...] = ()
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(file.path)  # noqa: PTH116
            version = (status.st_size, status.st_mtime_ns)
        digest.update(ascii((file.path, file.id, version)).encode())
    return count, digest.hexdigest()


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def _progress(total: int, done: int, title: str = "morphing") -> "tqdm[NoReturn]":
    return tqdm(desc=title, total=total, initial=done, unit=" inputs", mininterval=0.5, delay=0.5)
