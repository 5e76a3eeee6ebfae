"""What every call passes through: identity, rate, error statuses, the audit log and counting.

It is an interceptor, so that no call, present or future, can be left out.
"""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
import prometheus_client

from ekgmorph.errors import Error, LimitError
from ekgmorph.jobs.ledger import is_job_id
from ekgmorph.logs import audit, fields
from ekgmorph_services.access import CALLER, Context, Gate

# Status details travel in a header, and clients drop headers of over 8 KiB.
_LONGEST_DETAILS = 600
# A stream that outlives its token is ended within about this long of its next message.
_IDENTIFY_AGAIN_S = 1.0
_UNAUDITED = ("/grpc.health.", "/grpc.reflection.")
_KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")

log = logging.getLogger(__name__)


@dataclass
class _Call:
    method: str
    caller: str = ""
    job: str = ""
    status: str = "CANCELLED"
    identified_at: float = 0


_CALL: contextvars.ContextVar[_Call] = contextvars.ContextVar("call")


def concerning(name: str) -> str:
    """The job id in an operation's name, which this call's audit record will carry."""
    job = name.removeprefix("operations/")
    _CALL.get().job = job if is_job_id(job) else ""  # other text could be anything
    return job


class Guard(grpc.aio.ServerInterceptor):
    def __init__(self, gate: Gate, calls: prometheus_client.Counter) -> None:
        self._gate, self._calls = gate, calls
        self._guarded: dict[str, Any] = {}

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        method = handler_call_details.method
        if method not in self._guarded:
            if not (handler := await continuation(handler_call_details)):
                return None
            kind = next(kind for kind in _KINDS if getattr(handler, kind))
            self._guarded[method] = handler._replace(**{kind: self._guard(method, handler, kind)})
        return self._guarded[method]

    def _guard(self, method: str, handler: Any, kind: str) -> Callable[..., Any]:
        behaviour = getattr(handler, kind)

        async def answer(request: Any, context: Context) -> Any:
            async with self._admitted(method, context):
                return await behaviour(request, context)

        async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
            async with (
                self._admitted(method, context) as call,
                contextlib.aclosing(behaviour(request, context)) as messages,
            ):
                async for message in messages:
                    if time.monotonic() - call.identified_at > _IDENTIFY_AGAIN_S:
                        await self._gate.identify(context)
                        call.identified_at = time.monotonic()
                    yield message

        return stream if inspect.isasyncgenfunction(behaviour) else answer

    @contextlib.asynccontextmanager
    async def _admitted(self, method: str, context: Context) -> AsyncIterator[_Call]:
        _CALL.set(call := _Call(method.rpartition("/")[2]))
        peer = context.peer()
        try:
            CALLER.set(caller := await self._gate.identify(context))
            call.caller, call.identified_at = caller.name, time.monotonic()
            self._gate.charge(caller)
            yield call
            call.status = "OK"
        except Error as error:
            call.status = error.status
            # gRPC's own way of saying that a retry is pointless.
            hint = (("grpc-retry-pushback-ms", "-1"),) * isinstance(error, LimitError)
            await context.abort(grpc.StatusCode[error.status], str(error)[:_LONGEST_DETAILS], hint)
        except (grpc.aio.BaseError, asyncio.CancelledError):
            raise
        except Exception:
            call.status = "INTERNAL"
            log.exception("a call met a bug", extra=fields(method=call.method, job=call.job))
            await context.abort(
                grpc.StatusCode.INTERNAL, "the server met a bug; its log says where"
            )
        finally:
            self._calls.labels(call.method, call.status).inc()
            if call.status != "OK" or not method.startswith(_UNAUDITED):
                audit(call.method, caller=call.caller, peer=peer, job=call.job, status=call.status)
