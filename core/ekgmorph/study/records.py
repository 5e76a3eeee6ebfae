"""The organiser's key, and a reader's answers."""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from ekgmorph.errors import InputError
from ekgmorph.files import Versioned

KEY_FORMAT = "ekgmorph study key"
ANSWERS_FORMAT = "ekgmorph study answers"
FORMAT_VERSION = 1

TASKS = ("real or synthetic", "low or high")
KINDS = ("reconstructed low", "reconstructed high", "morphed up", "morphed down")

Side = Literal["left", "right"]
Stored = TypeVar("Stored", bound=Versioned)


class Trial(msgspec.Struct, frozen=True):
    """`correct` is the side of the real beat, or of the high one."""

    task: str
    kind: str
    correct: Side
    real_id: str
    synthetic_from_id: str


class Key(Versioned, frozen=True):
    study: str
    seed: str
    model_digest: str
    outcome: str
    trials: list[Trial]


class Answers(Versioned, frozen=True):
    """For the first so many trials."""

    study: str
    reader: str
    answers: list[Side]


def read_stored(path: Path, kind: type[Stored], format_name: str) -> Stored:
    try:
        stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a file of {format_name}: {error}") from None
    if (stored.format, stored.format_version) != (format_name, FORMAT_VERSION):
        raise InputError(
            f"{path} is not {format_name} of version {FORMAT_VERSION}; upgrade ekgmorph"
        )
    return stored
