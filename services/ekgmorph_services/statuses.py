"""Sending our errors as gRPC statuses."""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

import grpc

from ekgmorph.errors import Error
from ekgmorph.logs import without_text

Context = grpc.aio.ServicerContext[Any, Any]

# Status details travel in a header, and clients drop headers of over 8 KiB.
_LONGEST_DETAILS = 600

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def errors_as_status(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except Error as error:
        await context.abort(grpc.StatusCode[error.status], str(error)[:_LONGEST_DETAILS])
    except grpc.aio.BaseError:
        raise
    except Exception as error:
        log.error("a call met %s", without_text(error))
        await context.abort(grpc.StatusCode.INTERNAL, "the server met a bug; its log says where")
