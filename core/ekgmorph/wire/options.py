"""Morph options as messages."""

from ekgmorph.errors import InputError
from ekgmorph.morph.directions import DEFAULT_DIRECTION
from ekgmorph.morph.request import DEFAULT_FRAMES
from ekgmorph.results.plan import Options
from ekgmorph.v1 import service_pb2


def pack_options(options: Options, model: str) -> service_pb2.MorphOptions:
    if options.to is not None and options.by is not None:
        raise InputError("give exactly one of `to` and `by`")
    try:
        return service_pb2.MorphOptions(
            model=model,
            outcomes=options.outcomes,
            to_value=None if isinstance(options.to, str | None) else float(options.to),
            to_reference=options.to if isinstance(options.to, str) else None,
            by=None if options.by is None else float(options.by),
            frames=options.frames,
            direction=options.direction,
            every_beat=options.every_beat,
            cohort=options.cohort,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{options} holds a value of the wrong kind: {error}") from None


def unpack_options(message: service_pb2.MorphOptions) -> Options:
    target = message.WhichOneof("target")
    return Options(
        tuple(message.outcomes),
        getattr(message, target) if target in ("to_value", "to_reference") else None,
        message.by if target == "by" else None,
        message.frames if message.HasField("frames") else DEFAULT_FRAMES,
        message.direction or DEFAULT_DIRECTION,
        message.every_beat,
        message.cohort,
    )
