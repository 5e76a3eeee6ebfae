"""A submitted job."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from google.longrunning import operations_pb2

from ekgmorph.client.connection import Connection
from ekgmorph.errors import NotFoundError
from ekgmorph.model.executor import Graph
from ekgmorph.morph.summary import Summary
from ekgmorph.results.morphs import Morphs, Origin, join_morphs
from ekgmorph.results.plan import Options, pick_outcome
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.options import unpack_options
from ekgmorph.wire.results import unpack_morphs, unpack_summary


@dataclass(frozen=True)
class JobStatus:
    """`state` is running, done or cancelled. `counts` is by outcome, then by status."""

    id: str
    state: str
    created: datetime
    model_digest: str
    options: Options
    inputs: int
    finished_inputs: int
    counts: dict[str, dict[str, int]]

    @classmethod
    def of(cls, operation: operations_pb2.Operation) -> "JobStatus":
        job = service_pb2.Job.FromString(operation.metadata.value)
        return cls(
            operation.name.removeprefix("operations/"),
            service_pb2.Job.State.Name(job.state).removeprefix("STATE_").lower(),
            job.create_time.ToDatetime(UTC),
            job.options.model,
            unpack_options(job.options),
            job.inputs,
            job.finished_inputs,
            {outcome: dict(counts.by_status) for outcome, counts in job.counts.items()},
        )


class Job:
    """`outcome` may be left out of its methods if the job has only one."""

    def __init__(self, connection: Connection, id: str) -> None:
        self.id = id.removeprefix("operations/")
        self._name = f"operations/{self.id}"
        self._connection = connection

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def status(self, timeout: float | None = None) -> JobStatus:
        request = operations_pb2.GetOperationRequest(name=self._name)
        get = self._connection.operations.GetOperation
        return JobStatus.of(self._connection.ask(get, request, timeout))

    def watch(self, timeout: float | None = None) -> Iterator[JobStatus]:
        """The status now and after each change, until the job ends."""
        request = service_pb2.WatchJobRequest(name=self._name)
        watch = self._connection.service.WatchJob
        return map(
            JobStatus.of,
            self._connection.stream(lambda left: watch(request, timeout=left), timeout),
        )

    def wait(self, timeout: float | None = None) -> JobStatus:
        for status in self.watch(timeout):
            latest = status
        return latest

    def result(self, timeout: float | None = None, *, outcome: str | None = None) -> Morphs:
        """Wait for all the morphs. The job stays on the server until it is deleted."""
        status = self.status(timeout)
        likely_rows = 0 if status.options.cohort else status.inputs
        return join_morphs(self.stream(timeout, outcome=outcome), likely_rows)

    def stream(
        self, timeout: float | None = None, *, outcome: str | None = None
    ) -> Iterator[Morphs]:
        """The morphs in input order, a few hundred at a time, as workers finish them."""
        return (morphs for morphs, _ in self.stream_from(outcome, "", timeout))

    def stream_from(
        self, outcome: str | None, cursor: str, timeout: float | None = None
    ) -> Iterator[tuple[Morphs, str]]:
        """Like `stream`, with the cursor from which a later call would go on."""
        status = self.status(timeout)
        outcome = pick_outcome(status.options.outcomes, outcome)
        model = self._connection.model(status.model_digest)
        origin = model.origin(outcome, status.options)
        request = service_pb2.StreamTrajectoriesRequest(
            name=self._name, outcome=outcome, view=service_pb2.VIEW_LINES, cursor=cursor
        )

        def attempt(left: float | None) -> Iterator[data_pb2.Trajectories]:
            return self._connection.service.StreamTrajectories(request, timeout=left)  # type: ignore[no-any-return]

        for message in self._connection.stream(attempt, timeout):
            request.cursor = message.cursor
            yield unpack_morphs(message, origin, model.decoder), message.cursor

    def origins(self) -> tuple[list[Origin], Graph]:
        """What a result folder needs besides the morphs themselves."""
        status = self.status()
        model = self._connection.model(status.model_digest)
        return [
            model.origin(name, status.options) for name in status.options.outcomes
        ], model.decoder

    def summary(
        self, timeout: float | None = None, *, outcome: str | None = None, components: int = 16
    ) -> Summary:
        """Wait, then have the server summarise the job, without fetching its morphs."""
        self.wait(timeout)
        request = service_pb2.GetSummaryRequest(
            name=self._name, outcome=outcome, components=components
        )
        get = self._connection.service.GetSummary
        return unpack_summary(self._connection.ask(get, request, timeout))

    def cancel(self) -> None:
        """Stop the job's unfinished work. A job that has ended is left as it is."""
        request = operations_pb2.CancelOperationRequest(name=self._name)
        self._connection.ask(self._connection.operations.CancelOperation, request)

    def delete(self) -> None:
        """Remove the job, its inputs and its results from the server."""
        self.status()
        request = operations_pb2.DeleteOperationRequest(name=self._name)
        # It was there a moment ago, so if it is gone, a try whose answer was lost has done it.
        with contextlib.suppress(NotFoundError):
            self._connection.ask(self._connection.operations.DeleteOperation, request)
