"""`ekgmorph serve`: one gRPC server process."""

import asyncio
import ipaddress
import logging
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.longrunning import operations_pb2_grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ekgmorph.errors import Error, InputError, UnavailableError
from ekgmorph.jobs.ledger import redis_errors
from ekgmorph.jobs.settings import Settings
from ekgmorph.v1 import service_pb2_grpc
from ekgmorph.wire.basics import MAX_MESSAGE_BYTES
from ekgmorph_services.catalogue import Catalogue
from ekgmorph_services.dispatch import Dispatcher
from ekgmorph_services.morph_service import MorphService
from ekgmorph_services.operations import Operations

_OUR_SERVICES = ("ekgmorph.v1.MorphService", "google.longrunning.Operations")
_OPTIONS = {
    # Otherwise a second server silently shares the port.
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Clients ping to notice a dead server while they wait for a long job.
    "grpc.http2.min_ping_interval_without_data_ms": 5000,
}
_THREADS = 32
_GRACE_S = 5

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Print `listening on HOST:PORT` when ready, and run until SIGTERM or SIGINT."""
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    host = _loopback_host(settings.listen)
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    dispatcher = Dispatcher(settings)
    catalogue = Catalogue(settings.model_paths, dispatcher.store)

    server = grpc.aio.server(options=list(_OPTIONS.items()))
    readiness = health.aio.HealthServicer()
    service_pb2_grpc.add_MorphServiceServicer_to_server(MorphService(dispatcher, catalogue), server)
    operations_pb2_grpc.add_OperationsServicer_to_server(Operations(dispatcher), server)
    health_pb2_grpc.add_HealthServicer_to_server(readiness, server)
    reflection.enable_server_reflection(
        (*_OUR_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME), server
    )
    try:
        port = server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise UnavailableError(
            f"cannot listen on {settings.listen}; choose a free port with --listen"
        ) from None

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    async with asyncio.TaskGroup() as group:
        await _report_health(dispatcher, readiness)
        background = [
            group.create_task(dispatcher.run()),
            group.create_task(_watch_health(dispatcher, readiness)),
        ]
        await server.start()
        print(f"listening on {host}:{port}", flush=True)
        await stopping.wait()
        await readiness.enter_graceful_shutdown()
        await server.stop(_GRACE_S)
        for task in background:
            task.cancel()


def _loopback_host(listen: str) -> str:
    parts = re.fullmatch(r"(.+):(\d{1,5})", listen)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"the address to listen on is {listen!r}; write HOST:PORT")
    try:
        is_loopback = ipaddress.ip_address(parts[1].strip("[]")).is_loopback
    except ValueError:
        is_loopback = parts[1] == "localhost"
    if not is_loopback:
        raise InputError(
            f"{parts[1]} is not a loopback address, and the service has neither encryption nor "
            "authentication; listen on 127.0.0.1, behind a proxy that has both"
        )
    return parts[1]


async def _watch_health(dispatcher: Dispatcher, readiness: health.aio.HealthServicer) -> None:
    while True:
        await asyncio.sleep(1)
        await _report_health(dispatcher, readiness)


async def _report_health(dispatcher: Dispatcher, readiness: health.aio.HealthServicer) -> None:
    try:
        with redis_errors():
            await asyncio.to_thread(dispatcher.ledger.redis.ping)
        status = health_pb2.HealthCheckResponse.SERVING
    except Error:
        status = health_pb2.HealthCheckResponse.NOT_SERVING
    for name in ("", *_OUR_SERVICES):
        await readiness.set(name, status)
