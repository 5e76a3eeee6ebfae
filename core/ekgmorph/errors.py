"""Errors meant for users. Each class carries the gRPC status that it travels as."""

from typing import ClassVar


class Error(Exception):
    """Base of every error that names a bad value and says what to do."""

    status: ClassVar[str] = "INTERNAL"


# The caller's faults.


class InputError(Error):
    """An argument, array, table or configuration is not acceptable."""

    status = "INVALID_ARGUMENT"


class RecordingError(InputError):
    """One recording cannot be read, or yields no beat."""


class LimitError(Error):
    """The job is larger than this caller may ever submit, so retrying is pointless."""

    status = "RESOURCE_EXHAUSTED"


class UnauthenticatedError(Error):
    """The call has no token, or one that is not valid."""

    status = "UNAUTHENTICATED"


class ForbiddenError(Error):
    """The caller is blocked, or may not use this location."""

    status = "PERMISSION_DENIED"


class NotFoundError(Error):
    """No such job or model."""

    status = "NOT_FOUND"


class ConflictError(Error):
    """A request id or an output folder is already taken by something else."""

    status = "ALREADY_EXISTS"


class JobStateError(Error):
    """The job is cancelled or unfinished, so it cannot give what was asked."""

    status = "FAILED_PRECONDITION"


# Not the caller's faults.


class UnavailableError(Error):
    """The server, Redis or the store cannot be used right now. Retrying is safe."""

    status = "UNAVAILABLE"


class CapacityError(Error):
    """A queue or a disk is full, or calls come too fast. Retrying later is safe."""

    status = "RESOURCE_EXHAUSTED"


class UnsafeSetupError(UnavailableError):
    """Redis or the store is set up so that it could lose a job."""


class DeadlineError(Error, TimeoutError):
    """The answer did not come within the timeout."""

    status = "DEADLINE_EXCEEDED"


class BundleError(Error):
    """A model bundle or a result folder is missing, damaged or from a newer release."""

    status = "DATA_LOSS"


class DeviceError(Error):
    """The requested device is absent, or computes wrongly."""
