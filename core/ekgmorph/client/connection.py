"""A channel to one server, with retries and our own errors."""

import functools
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import grpc
from google.longrunning import operations_pb2_grpc

from ekgmorph import errors
from ekgmorph.client.credentials import Credentials
from ekgmorph.model.executor import Graph
from ekgmorph.model.runtime import cpu_graph
from ekgmorph.results.morphs import Origin
from ekgmorph.results.plan import Options
from ekgmorph.v1 import service_pb2, service_pb2_grpc
from ekgmorph.wire.basics import MAX_MESSAGE_BYTES, unpack_spec

Answer = TypeVar("Answer")

_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.enable_http_proxy": 0,  # patient data goes where it was addressed, and nowhere else
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.keepalive_time_ms": 15_000,
    "grpc.http2.max_pings_without_data": 0,
}
# A server that has never answered is more likely a wrong address than a restart.
_FIRST_CONTACT_S = 5.0
_ERRORS = {
    error.status: error
    for error in (
        errors.InputError,
        errors.UnauthenticatedError,
        errors.ForbiddenError,
        errors.NotFoundError,
        errors.ConflictError,
        errors.JobStateError,
        errors.UnavailableError,
        errors.CapacityError,
        errors.DeadlineError,
        errors.BundleError,
    )
}
# A server that is shutting down cancels its streams.
_RETRYABLE = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,
)


class RemoteModel(NamedTuple):
    description: service_pb2.Model
    decoder: Graph

    def origin(self, outcome: str, options: Options) -> Origin:
        described = self.description
        unit = next(known.unit for known in described.outcomes if known.name == outcome)
        request = options.course.request(outcome)
        return Origin(described.name, described.digest, unpack_spec(described.spec), request, unit)


class Connection:
    def __init__(self, address: str, retry_s: float, credentials: Credentials) -> None:
        self.address = address
        self.channel = credentials.channel(address, list(_CHANNEL_OPTIONS.items()))
        self.service = service_pb2_grpc.MorphServiceStub(self.channel)
        self.operations = operations_pb2_grpc.OperationsStub(self.channel)
        for stub in (self.service, self.operations):
            for name, method in vars(stub).items():
                setattr(stub, name, functools.partial(method, metadata=credentials.metadata))
        self.model = functools.cache(self._fetch_model)
        self._retry_s = retry_s
        self._has_answered = False

    def ask(
        self, method: Callable[..., Answer], request: object, timeout: float | None = None
    ) -> Answer:
        """One request and its one answer."""
        return self.call(lambda left: method(request, timeout=left), timeout)

    def call(
        self, attempt: Callable[[float | None], Answer], timeout: float | None = None
    ) -> Answer:
        """`attempt` takes the seconds left, and must be safe to repeat."""
        return next(self.stream(lambda left: iter([attempt(left)]), timeout))

    def stream(
        self, attempt: Callable[[float | None], Iterator[Answer]], timeout: float | None = None
    ) -> Iterator[Answer]:
        """After an outage `attempt` is called again, and must go on from where it had got to."""
        deadline = None if timeout is None else time.monotonic() + timeout
        failing_since, pause_s = None, 0.05
        while True:
            answers: Any = None
            try:
                answers = attempt(None if deadline is None else max(0, deadline - time.monotonic()))
                for answer in answers:
                    self._has_answered, failing_since, pause_s = True, None, 0.05
                    yield answer
                return
            except grpc.RpcError as error:
                if "grpc-retry-pushback-ms" in dict(error.trailing_metadata() or ()):  # type: ignore[arg-type]
                    raise errors.LimitError(error.details()) from None
                now = time.monotonic()
                failing_since = failing_since or now
                patience = (
                    self._retry_s if self._has_answered else min(self._retry_s, _FIRST_CONTACT_S)
                )
                give_up_at = min(failing_since + patience, deadline or float("inf"))
                if error.code() not in _RETRYABLE or now + pause_s > give_up_at:
                    raise self._translated(error, timeout) from None
            finally:
                if isinstance(answers, grpc.Future):
                    answers.cancel()
            time.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(1.0, 2 * pause_s)

    def _translated(self, error: grpc.RpcError, timeout: float | None) -> errors.Error:
        status, details = error.code().name, error.details() or ""
        if status == "DEADLINE_EXCEEDED" and timeout is not None:
            details = f"no answer from {self.address} within {timeout:g} s; "
            details += "check that a worker is running, or allow longer"
        elif status in ("UNAVAILABLE", "CANCELLED"):
            is_unmet = not self._has_answered and not details.startswith("the server")
            advice = "; if it uses TLS, check EKGMORPH_CA" * is_unmet
            return errors.UnavailableError(
                f"the server at {self.address} is unavailable: {details}{advice}"
            )
        return _ERRORS.get(status, errors.Error)(details)

    def _fetch_model(self, digest: str) -> RemoteModel:
        request = service_pb2.GetModelRequest(model=digest)
        description = self.ask(self.service.GetModel, request)
        pieces = self.call(lambda _: list(self.service.StreamDecoder(request)))
        return RemoteModel(description, cpu_graph(b"".join(piece.content for piece in pieces)))
