"""Where recordings come from: memory, or a file that is read only when its turn comes."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeGuard

from ekgmorph.errors import InputError
from ekgmorph.recordings.recording import Recording


class ReadOptions(NamedTuple):
    """Facts for the files that don't state them."""

    rate_hz: float | None = None
    unit: str | None = None
    leads: tuple[str, ...] | None = None


@dataclass(frozen=True)
class RecordingFile:
    """A file at `path` on this machine or, given `fetch`, wherever that finds it."""

    path: str
    id: str
    options: ReadOptions = field(default_factory=ReadOptions)
    fetch: Callable[[str], bytes] | None = None

    def read(self) -> list[Recording]:
        from ekgmorph.recordings.reading import read_all, read_files

        if self.fetch:
            recordings = read_files(self.path, self.fetch, **self.options._asdict())
        else:
            recordings = read_all(self.path, **self.options._asdict())
        return [replace(r, id=self.id + r.id.removeprefix(self.path)) for r in recordings]


Source = Recording | RecordingFile
SourceLike = Source | str | os.PathLike[str]


def is_source(value: object) -> bool:
    return isinstance(value, Recording | RecordingFile | str | os.PathLike)


def names_many(value: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether this is the path of a folder or a glob, or an S3 URL."""
    if not isinstance(value, str | os.PathLike):
        return False
    path = Path(value)
    is_glob = glob.has_magic(str(path)) and not path.exists()
    return path.is_dir() or is_glob or os.fspath(value).startswith("s3://")


def as_sources(recordings: SourceLike | Iterable[SourceLike]) -> Iterator[Source]:
    """Recordings and paths, one or many. A recording with no id goes by its position."""
    many = (
        [recordings]
        if is_source(recordings) or not isinstance(recordings, Iterable)
        else recordings
    )
    for position, item in enumerate(many):
        if isinstance(item, Recording):
            yield item if item.id else replace(item, id=str(position))
        elif isinstance(item, RecordingFile):
            yield item
        elif names_many(item):
            from ekgmorph.archives.archive import Archive

            yield from Archive(item)
        elif isinstance(item, str | os.PathLike):
            yield RecordingFile(os.fspath(item), os.fspath(item))
        else:
            raise InputError(
                f"input {position} is a {type(item).__name__}; give a path, or wrap a strip as "
                "ekgmorph.Recording(signal, leads, rate_hz)"
            )
