"""From files, folders, globs and lists to the recordings in them, each with its id."""

import fnmatch
import glob
import hmac
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ekgmorph.archives import s3
from ekgmorph.errors import InputError
from ekgmorph.recordings.formats import is_recording_name
from ekgmorph.tables import read_table
from ekgmorph.tables.rows import table_text

LEAST_KEY_BYTES = 16

_RECORDING_COLUMN = re.compile(r'(^|[,;\t|])[ "]*recording[ "]*($|[,;\t|])', re.IGNORECASE)


class Entry(NamedTuple):
    location: str  # an absolute path or an s3:// URL
    id: str


def absolute(location: str, relative_to: Path = Path()) -> str:
    if s3.is_s3(location):
        return location.rstrip("/")
    # Links stay as they are, so that ids follow the paths that the caller sees.
    return Path(os.path.abspath(relative_to / location)).as_posix()  # noqa: PTH100


def fixed_part(pattern: str) -> str:
    """The pattern up to its first wildcard. A name that exists is never taken for a glob."""
    if not s3.is_s3(pattern) and os.path.lexists(pattern):
        return pattern
    return "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.split("/"))) or "/"


def list_entries(
    patterns: Sequence[str], may_enter: Callable[[str], bool] = lambda _folder: True
) -> Iterator[Entry]:
    """Recordings in a fixed order, each once, with its path below the patterns' common folder."""
    patterns = list(dict.fromkeys(map(absolute, patterns)))
    files = {pattern for pattern in patterns if _is_file(pattern)}
    bases = {posixpath.dirname(p) if p in files else fixed_part(p) for p in patterns}
    shared = os.path.commonprefix([base.rstrip("/") + "/" for base in bases])  # noqa: RUF071
    common = shared[: shared.rfind("/") + 1]
    named = _without_signal_files([pattern for pattern in patterns if pattern in files])
    trees = [_Tree(pattern) for pattern in patterns if pattern not in files]

    def entry(location: str) -> Entry:
        # Ids go into UTF-8 tables, which a file name in another encoding would break.
        text = location.removeprefix(common).encode(errors="surrogateescape")
        return Entry(location, text.decode(errors="backslashreplace"))

    yield from map(entry, named)
    for index, tree in enumerate(trees):
        found = False
        for location in tree.recordings(may_enter):
            found = True
            if location not in files and not any(t.holds(location) for t in trees[:index]):
                yield entry(location)
        if not found:
            raise InputError(
                f"{tree.pattern} does not exist or holds no recordings; check the path"
            )


def read_list(path: Path) -> list[Entry]:
    """A path on each line, or a table with `recording` and, optionally, `id` columns.

    Paths are relative to the list's folder, and are the ids unless the table gives others.
    """
    try:
        lines = [line.strip() for line in table_text(path.read_bytes()).splitlines()]
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check its path") from None
    names = ids = [line.strip('"') for line in lines if line]
    if any(_RECORDING_COLUMN.search(line) for line in names[:200]):
        table = read_table(path, ["recording"])
        names = ids = table.text("recording")
        if "id" in map(str.lower, table.columns):
            ids = table.text("id")
    if not names or "" in names or "" in ids:
        raise InputError(
            f"{path} lists nothing, or has a row with no recording or no id; fill it in"
        )
    return [
        Entry(absolute(name.replace("\\", "/"), path.parent), id_)
        for name, id_ in zip(names, ids, strict=True)
    ]


def check_pseudonym_key(key: bytes) -> None:
    if len(key) < LEAST_KEY_BYTES:
        raise InputError(
            f"the pseudonym key has {len(key)} bytes, few enough to guess; use at least "
            f"{LEAST_KEY_BYTES} random ones"
        )


def pseudonym(key: bytes, id_: str) -> str:
    """The same for the same id and key, and untraceable without the key. No key, no change."""
    return hmac.digest(key, id_.encode(), "sha256")[:16].hex() if key else id_


class _Tree:
    """The recordings below a folder, or matching a glob in which `**` spans folders."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._base = fixed_part(pattern).rstrip("/")
        self._wildcards = pattern.removeprefix(self._base).split("/")[1:]

    def recordings(self, may_enter: Callable[[str], bool]) -> Iterator[str]:
        if s3.is_s3(self._base):
            return filter(self.holds, s3.walk(self._base))

        def worth_entering(folder: str) -> bool:
            return self._matches(folder, so_far=True) and may_enter(folder)

        return filter(self.holds, _walk(self._base or "/", worth_entering, ()))

    def holds(self, location: str) -> bool:
        return (
            location.startswith(f"{self._base}/")
            and is_recording_name(posixpath.basename(location))
            and self._matches(location, so_far=False)
        )

    def _matches(self, location: str, so_far: bool) -> bool:
        return _match(location.removeprefix(self._base).split("/")[1:], self._wildcards, so_far)


def _match(parts: list[str], wildcards: list[str], so_far: bool) -> bool:
    """A glob that matches a folder takes all below it. `so_far`: could a longer path match?"""
    if not wildcards or not parts:
        return not wildcards or so_far
    if wildcards[0] == "**":
        return _match(parts, wildcards[1:], so_far) or _match(parts[1:], wildcards, so_far)
    return fnmatch.fnmatchcase(parts[0], wildcards[0]) and _match(parts[1:], wildcards[1:], so_far)


def _walk(folder: str, may_enter: Callable[[str], bool], above: tuple[str, ...]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that holds it
        return
    try:
        with os.scandir(folder) as scan:
            items = sorted((item.name, item.is_dir()) for item in scan if item.name[0] != ".")
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(
            f"cannot list {folder} ({error.strerror}); check its permissions"
        ) from None
    for name, is_folder in items:
        location = posixpath.join(folder, name)
        if not is_folder:
            yield location
        elif may_enter(location):
            yield from _walk(location, may_enter, (*above, real))


def _is_file(location: str) -> bool:
    if not s3.is_s3(location):
        return Path(location).is_file() or Path(f"{location}.hea").is_file()
    return not glob.has_magic(location) and is_recording_name(posixpath.basename(location))


def _without_signal_files(locations: list[str]) -> list[str]:
    """A shell's `*` gives `1.dat` along with `1.hea`, and they are one recording."""
    headers = {location[:-4] for location in locations if location.lower().endswith(".hea")}
    return [x for x in locations if is_recording_name(x) or x.rpartition(".")[0] not in headers]
