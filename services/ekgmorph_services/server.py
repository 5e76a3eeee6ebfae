"""`ekgmorph serve`: one gRPC server process."""

import asyncio
import signal
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import uvloop
from google.longrunning import operations_pb2_grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from ekgmorph.addresses import is_loopback, split_address
from ekgmorph.client.credentials import read_pem
from ekgmorph.errors import Error, InputError, UnavailableError
from ekgmorph.jobs.checks import check_pairing
from ekgmorph.jobs.memory import tune_memory
from ekgmorph.jobs.monitor import serve_monitor
from ekgmorph.jobs.settings import Settings
from ekgmorph.logs import also_audit_to
from ekgmorph.v1 import service_pb2_grpc
from ekgmorph.wire.basics import MAX_MESSAGE_BYTES
from ekgmorph_services.access import Gate
from ekgmorph_services.catalogue import Catalogue
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.guard import Guard
from ekgmorph_services.metrics import Metrics
from ekgmorph_services.morph_service import MorphService
from ekgmorph_services.operations import Operations

_OUR_SERVICES = ("ekgmorph.v1.MorphService", "google.longrunning.Operations")
_OPTIONS = {
    "grpc.enable_channelz": 0,
    # Otherwise a second server silently shares the port.
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Clients ping to notice a dead server while they wait for a long job.
    "grpc.http2.min_ping_interval_without_data_ms": 5000,
}
_THREADS = 32
_GRACE_S = 5
_CHECK_EVERY_S = 1
_FROZEN_S = 60


def serve(settings: Settings) -> None:
    """Print `listening on HOST:PORT` when ready, and run until SIGTERM or SIGINT."""
    credentials = _credentials(settings)
    if settings.audit_log:
        also_audit_to(settings.audit_log)
    tune_memory()
    uvloop.run(_serve(settings, credentials))


async def _serve(settings: Settings, credentials: grpc.ServerCredentials | None) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    dispatcher = Dispatcher(settings)
    catalogue = Catalogue(settings.model_paths, dispatcher)
    metrics, condition = Metrics(dispatcher.ledger), _Condition(dispatcher)

    guard = Guard(Gate(settings, dispatcher.async_redis), metrics.calls)
    server = grpc.aio.server(options=list(_OPTIONS.items()), interceptors=[guard])
    by_name: Any = _ByName(server)
    service_pb2_grpc.add_MorphServiceServicer_to_server(
        MorphService(dispatcher, catalogue), by_name
    )
    operations_pb2_grpc.add_OperationsServicer_to_server(Operations(dispatcher), by_name)
    health_pb2_grpc.add_HealthServicer_to_server(condition.health, by_name)
    described = reflection.aio.ReflectionServicer(
        (*_OUR_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME)
    )
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(described, by_name)
    try:
        if credentials:
            port = server.add_secure_port(settings.listen, credentials)
        else:
            port = server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise UnavailableError(
            f"cannot listen on {settings.listen}; choose a free port with --listen"
        ) from None
    if settings.monitor_listen:
        pages = {"/metrics": metrics.page, "/readyz": condition.ready, "/livez": condition.live}
        serve_monitor(settings.monitor_listen, pages)

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    async with asyncio.TaskGroup() as group:
        await server.start()
        await condition.check()
        watching = group.create_task(condition.keep_checking())
        background = [group.create_task(own) for own in (dispatcher.run(), catalogue.follow())]
        print(f"listening on {split_address(settings.listen)[0]}:{port}", flush=True)
        await stopping.wait()
        watching.cancel()
        condition.problem = "the service is stopping"
        await condition.health.enter_graceful_shutdown()
        await server.stop(_GRACE_S)
        for task in background:
            task.cancel()


class _ByName:
    """Leaves a server's methods unregistered, and so looked up by name.

    For each call that it accepts, `grpc.aio` waits anew on every registered method (grpc#43461).
    """

    def __init__(self, server: grpc.aio.Server) -> None:
        self.add_generic_rpc_handlers = server.add_generic_rpc_handlers

    def add_registered_method_handlers(self, *_: object) -> None:
        pass


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """Refuse any set-up that is less safe than it looks."""
    has_tls, by_certificate = bool(settings.tls_cert), settings.auth == "certificate"
    if has_tls != bool(settings.tls_key):
        raise InputError("--tls-cert and --tls-key go together; give both")
    if by_certificate != bool(settings.client_ca) or (by_certificate and not has_tls):
        raise InputError("--auth certificate and --client-ca go together, and need --tls-cert")
    if not is_loopback(settings.listen) and not (has_tls and settings.auth != "none"):
        raise InputError(
            f"{settings.listen} is not a loopback address, so the service needs both encryption "
            "and authentication; give --tls-cert, --tls-key, and --auth token or certificate"
        )
    if not has_tls:
        return None
    pair = read_pem(settings.tls_key), read_pem(settings.tls_cert)
    try:
        # gRPC would only say that it cannot listen.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password=lambda: b"")
    except ssl.SSLError:
        raise InputError("--tls-key is not the unencrypted key of --tls-cert; check both") from None
    authorities = read_pem(settings.client_ca) if by_certificate else None
    return grpc.ssl_server_credentials([pair], authorities, require_client_auth=by_certificate)


class _Condition:
    """Ready means that Redis and the store can be used. Workers may be scaled to zero."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.health = health.aio.HealthServicer()
        self.problem = "the service is starting"
        self._dispatcher = dispatcher
        self._checked_at = time.monotonic()

    def ready(self) -> bytes:
        if self.problem:
            raise UnavailableError(self.problem)
        return b"ready\n"

    def live(self) -> bytes:
        if time.monotonic() - self._checked_at > _FROZEN_S:
            raise UnavailableError("the event loop has stopped")
        return b"live\n"

    async def keep_checking(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            await self.check()

    async def check(self) -> None:
        try:
            await asyncio.to_thread(check_pairing, self._dispatcher.ledger, self._dispatcher.store)
            self.problem = ""
        except Error as error:
            self.problem = str(error)
        self._checked_at, answers = time.monotonic(), health_pb2.HealthCheckResponse
        for name in ("", *_OUR_SERVICES):
            await self.health.set(name, answers.NOT_SERVING if self.problem else answers.SERVING)
