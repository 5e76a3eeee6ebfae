"""Scoring and morphing on a server."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self

import grpc
import numpy as np
from google.longrunning import operations_pb2

from ekgmorph.archives.access import is_under
from ekgmorph.archives.archive import Archive
from ekgmorph.archives.listing import fixed_part
from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import BeatsLike, require_beats
from ekgmorph.beats.rows import Numbered, Row
from ekgmorph.beats.sources import names_many
from ekgmorph.client.connection import Connection
from ekgmorph.client.credentials import Credentials, PathLike
from ekgmorph.client.job import Job, JobStatus
from ekgmorph.client.uploads import Upload
from ekgmorph.evidence.evidence import Evidence
from ekgmorph.jobs.settings import DEFAULT_ADDRESS
from ekgmorph.morph.request import DEFAULT_DIRECTION, DEFAULT_FRAMES, listed_names, normal_course
from ekgmorph.recordings.recording import Recording
from ekgmorph.results.morphs import Morphs, join_morphs
from ekgmorph.results.plan import Options
from ekgmorph.spec import BeatSpec
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.basics import MAX_PATTERNS, pack_rows, unpack_rows, unpack_spec, unpack_tensor
from ekgmorph.wire.evidence import unpack_evidence
from ekgmorph.wire.inputs import is_one_morph, pack_read_options
from ekgmorph.wire.options import pack_options
from ekgmorph.wire.results import explained_at_once, pack_morphs, unpack_morphs

if TYPE_CHECKING:
    from ekgmorph.results.synthetic import SyntheticRecording


class ServedModel(NamedTuple):
    name: str
    digest: str
    spec: BeatSpec
    outcomes: dict[str, str]  # name -> unit


class Client:
    """Thread-safe. `model` is a name or a digest, and defaults to the server's first model."""

    def __init__(self, connection: Connection) -> None:
        self.address = connection.address
        self._connection = connection
        self._service = connection.service

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    def models(self) -> list[ServedModel]:
        listed = self._connection.ask(self._service.ListModels, service_pb2.ListModelsRequest())
        return [
            ServedModel(m.name, m.digest, unpack_spec(m.spec), {o.name: o.unit for o in m.outcomes})
            for m in listed.models
        ]

    def predict(self, beats: BeatsLike, *, model: str = "") -> dict[str, Floats]:
        """`[n]` per outcome, in the outcome's unit. A recording that gives no beat is an error."""
        parts = []
        for rows, scores in self.predict_rows(beats, model=model):
            require_beats(rows)
            parts.append(scores)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def predict_rows(
        self, beats: BeatsLike, *, model: str = ""
    ) -> Iterator[tuple[list[Row], dict[str, Floats]]]:
        """Batches of rows and their scores, which are NaN where a row has a reason."""
        for _, inputs in self._messages(Upload(beats)):
            request = service_pb2.PredictRequest(model=model, inputs=inputs)
            answer = self._connection.ask(self._service.Predict, request)
            model = answer.model_digest
            scores = unpack_tensor(answer.scores).T
            yield unpack_rows(answer.rows), dict(zip(answer.outcomes, scores, strict=True))

    def morph(
        self,
        beats: BeatsLike,
        outcome: str,
        to: float | str | None = None,
        *,
        by: float | None = None,
        frames: int = DEFAULT_FRAMES,
        direction: str = DEFAULT_DIRECTION,
        hold: str | Sequence[str] = (),
        keep_leads: str | Sequence[str] = (),
        keep_ms: tuple[float, float] | None = None,
        every_beat: bool = False,
        model: str = "",
        timeout: float | None = None,
    ) -> Morphs:
        """As `Model.morph`, on the server's workers. The server keeps nothing afterwards."""
        course = normal_course(to, by, frames, direction, hold, keep_leads, keep_ms)
        options = Options((outcome,), course, every_beat)
        deadline = None if timeout is None else time.monotonic() + timeout
        parts = []
        for first, inputs in self._messages(Upload(beats)):
            request = service_pb2.MorphRequest(
                options=pack_options(options, model), inputs=inputs, view=service_pb2.VIEW_LATENTS
            )
            left = None if deadline is None else round(deadline - time.monotonic(), 2)
            for message in self._morph_once(request, left):
                model = message.model_digest  # one model throughout, even if the default changes
                remote = self._connection.model(model)
                morphs = unpack_morphs(message, remote.origin(outcome, options), remote.decoder)
                rows = [row._replace(input=first + row.input) for row in morphs.rows]
                parts.append(replace(morphs, rows=rows))
        return join_morphs(parts)

    def explain(self, morphs: Morphs) -> Evidence:
        """As `Model.explain`, with the server's copy of the model that made the morphs."""
        origin, step = morphs.origin, explained_at_once(morphs)
        options = pack_options(Options((morphs.outcome,), origin.request), origin.model_digest)
        answers = []
        for first in range(0, max(1, len(morphs)), step):
            request = service_pb2.ExplainRequest(options=options)
            pack_morphs(morphs[first : first + step], request.morphs)
            answers.append(self._connection.ask(self._service.Explain, request))
        return unpack_evidence(answers, morphs)

    def overlay(
        self, morphs: Morphs, index: int, recording: Recording, *, frame: int = -1
    ) -> "SyntheticRecording":
        """As `Model.overlay`. Only the scoring of the new strip happens on the server."""
        from ekgmorph.results.synthetic import overlay_morph

        predict = partial(self.predict, model=morphs.origin.model_digest)
        return overlay_morph(morphs, index, recording, frame, predict)

    def submit(
        self,
        beats: BeatsLike,
        outcome: str | Sequence[str],
        to: float | str | None = None,
        *,
        by: float | None = None,
        frames: int = DEFAULT_FRAMES,
        direction: str = DEFAULT_DIRECTION,
        hold: str | Sequence[str] = (),
        keep_leads: str | Sequence[str] = (),
        keep_ms: tuple[float, float] | None = None,
        every_beat: bool = False,
        cohort: str = "",
        model: str = "",
        request_id: str | None = None,
    ) -> Job:
        """Return once the job is on the server's disk. A repeated `request_id` gives the same job.

        `cohort`, such as "p10:p20", leaves out beats that score outside those percentiles.
        """
        course = normal_course(to, by, frames, direction, hold, keep_leads, keep_ms)
        options = Options(listed_names(outcome), course, every_beat, cohort)
        return self.submit_options(beats, options, model, request_id or uuid.uuid4().hex)

    def submit_options(
        self, beats: BeatsLike, options: Options, model: str, request_id: str
    ) -> Job:
        message = service_pb2.SubmitJobRequest
        start = message(
            start=message.Start(options=pack_options(options, model), request_id=request_id)
        )
        if names_many(beats):
            beats = Archive(beats)
        archive = beats if isinstance(beats, Archive) and self.can_list(beats) else None
        upload = Upload(beats)
        roots = self.archive_roots if upload.has_files else ()
        # gRPC would swallow an error raised while it draws on the stream.
        failures: list[Exception] = []

        def parts() -> Iterator[service_pb2.SubmitJobRequest]:
            try:
                yield start
                if archive:
                    yield message(archive=_pack_archive(archive))
                else:
                    yield from (message(inputs=inputs) for _, inputs in upload.messages(roots))
                yield message(finish=message.Finish())
            except Exception as error:
                failures.append(error)

        def attempt(_: float | None) -> operations_pb2.Operation:
            try:
                return self._service.SubmitJob(parts())
            except grpc.RpcError:
                if failures:
                    raise failures[0] from None
                raise

        return self.job(self._connection.call(attempt).name)

    def job(self, id: str) -> Job:
        return Job(self._connection, id)

    def jobs(self) -> Iterator[JobStatus]:
        """Every submitted job, newest first."""
        request = operations_pb2.ListOperationsRequest(page_size=200)
        while True:
            page = self._connection.ask(self._connection.operations.ListOperations, request)
            yield from map(JobStatus.of, page.operations)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def overview(self) -> service_pb2.Overview:
        """The server's queues and workers, and a count of your own jobs."""
        request = service_pb2.GetOverviewRequest()
        overview: service_pb2.Overview = self._connection.ask(self._service.GetOverview, request)
        return overview

    @cached_property
    def archive_roots(self) -> tuple[str, ...]:
        """Where the server's workers read files for themselves. Other files are uploaded."""
        server = self._connection.ask(self._service.GetServer, service_pb2.GetServerRequest())
        return tuple(server.archive_roots)

    def can_list(self, archive: Archive) -> bool:
        """Whether the server can find the archive's files itself."""
        patterns, skipped = archive.patterns, archive.skipped_folder
        return (
            0 < len(patterns) <= MAX_PATTERNS
            and all(is_under(self.archive_roots, pattern) for pattern in patterns)
            and not (skipped and is_under([fixed_part(pattern) for pattern in patterns], skipped))
        )

    def _messages(self, upload: Upload) -> Iterator[tuple[int, data_pb2.Inputs]]:
        for first, inputs in upload.messages(self.archive_roots if upload.has_files else ()):
            if first and not upload.has_ids:  # the server numbers each call's beats from 0
                count = inputs.beats.signal.shape[0]
                inputs.beats.rows.extend(pack_rows(Numbered(range(first, first + count))))
            yield first, inputs

    def _morph_once(
        self, request: service_pb2.MorphRequest, timeout: float | None
    ) -> list[data_pb2.Trajectories]:
        if is_one_morph(request) and not request.inputs.recordings:
            return [self._connection.ask(self._service.MorphOne, request, timeout)]
        return self._connection.call(
            lambda left: list(self._service.Morph(request, timeout=left)), timeout
        )


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    ca: PathLike | None = None,
    cert: PathLike | None = None,
    key: PathLike | None = None,
    retry_s: float = 30,
) -> Client:
    """A client of the server at `HOST:PORT`, which rides out an outage of up to `retry_s`.

    TLS is used beyond loopback, or when `ca` or `cert` is given. `ca` is a PEM file of the
    authorities to trust. What is left out comes from EKGMORPH_SERVER, EKGMORPH_TOKEN, EKGMORPH_CA,
    EKGMORPH_CERT and EKGMORPH_KEY.
    """
    address = address or os.environ.get("EKGMORPH_SERVER") or DEFAULT_ADDRESS
    return Client(Connection(address, retry_s, Credentials.of(token, ca, cert, key)))


def _pack_archive(archive: Archive) -> data_pb2.Archive:
    options = pack_read_options(archive.options)
    return data_pb2.Archive(
        patterns=archive.patterns, read_options=options, pseudonym_key=archive.pseudonym_key
    )
