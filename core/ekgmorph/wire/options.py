"""Morph options as messages."""

from ekgmorph.morph.request import DEFAULT_DIRECTION, DEFAULT_FRAMES, normal_course
from ekgmorph.results.plan import Options
from ekgmorph.v1 import service_pb2


def pack_options(options: Options, model: str) -> service_pb2.MorphOptions:
    course = options.course
    message = service_pb2.MorphOptions(
        model=model,
        outcomes=options.outcomes,
        to_value=None if isinstance(course.to, str) else course.to,
        to_reference=course.to if isinstance(course.to, str) else None,
        by=course.by,
        frames=course.frames,
        direction=course.direction,
        hold=course.hold,
        keep_leads=course.keep_leads,
        every_beat=options.every_beat,
        cohort=options.cohort,
    )
    if course.keep_ms:
        message.keep_time.start_ms, message.keep_time.end_ms = course.keep_ms
    return message


def unpack_options(message: service_pb2.MorphOptions) -> Options:
    target, kept = message.WhichOneof("target"), message.keep_time
    course = normal_course(
        getattr(message, target) if target in ("to_value", "to_reference") else None,
        message.by if target == "by" else None,
        message.frames if message.HasField("frames") else DEFAULT_FRAMES,
        message.direction or DEFAULT_DIRECTION,
        message.hold,
        message.keep_leads,
        (kept.start_ms, kept.end_ms) if message.HasField("keep_time") else None,
    )
    return Options(tuple(message.outcomes), course, message.every_beat, message.cohort)
