"""Many recordings, named by folders, globs or a list, and read only when their turn comes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ekgmorph.archives import s3
from ekgmorph.archives.access import read_location
from ekgmorph.archives.listing import (
    absolute,
    check_pseudonym_key,
    list_entries,
    pseudonym,
    read_list,
)
from ekgmorph.beats.sources import ReadOptions, RecordingFile
from ekgmorph.errors import InputError
from ekgmorph.recordings.supplied import Supplied


@dataclass(init=False)
class Archive:
    """Files, folders and globs, on disk or at `s3://` URLs, or else the rows of `list_file`.

    Ids are paths below the patterns' common folder, or a list's own. With `pseudonym_key` each
    id becomes its HMAC. `rate_hz`, `unit` and `leads` serve the files that don't state them.
    """

    patterns: tuple[str, ...]
    list_file: Path | None
    options: ReadOptions
    skipped_folder: str
    pseudonym_key: bytes = field(repr=False)

    def __init__(
        self,
        *patterns: str | os.PathLike[str],
        list_file: str | os.PathLike[str] | None = None,
        pseudonym_key: bytes | None = None,
        rate_hz: float | None = None,
        unit: str | None = None,
        leads: Sequence[str] | None = None,
        skipped_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if bool(patterns) == bool(list_file):
            raise InputError("give either files, folders and globs, or a list, and not both")
        if pseudonym_key is not None:
            check_pseudonym_key(pseudonym_key)
        self.patterns = tuple(absolute(os.fspath(pattern)) for pattern in patterns)
        self.list_file = Path(list_file) if list_file else None
        self.options = ReadOptions(rate_hz, unit, Supplied.parse(rate_hz, unit, leads).leads)
        self.skipped_folder = absolute(os.fspath(skipped_folder)) if skipped_folder else ""
        self.pseudonym_key = pseudonym_key or b""

    def __iter__(self) -> Iterator[RecordingFile]:
        entries = (
            read_list(self.list_file)
            if self.list_file
            else list_entries(self.patterns, lambda folder: folder != self.skipped_folder)
        )
        for location, id_ in entries:
            fetch = read_location if s3.is_s3(location) else None
            yield RecordingFile(location, pseudonym(self.pseudonym_key, id_), self.options, fetch)
