"""Reading a file at a location, and keeping a server inside its archive roots."""

import os
from collections.abc import Sequence
from pathlib import Path

from ekgmorph.archives import s3
from ekgmorph.errors import ForbiddenError, RecordingError
from ekgmorph.recordings.limits import MAX_FILE_BYTES


def is_under(roots: Sequence[str], location: str) -> bool:
    """Whether `location` is inside a root once `..` and symbolic links are followed."""
    if s3.is_s3(location):
        prefixes = tuple(root.rstrip("/") + "/" for root in roots if s3.is_s3(root))
        return ".." not in location.split("/") and f"{location}/".startswith(prefixes)
    if "\0" in location or not Path(location).is_absolute():
        return False
    real = os.path.realpath(location) + os.sep
    folders = (
        os.path.realpath(root).rstrip(os.sep) + os.sep for root in roots if not s3.is_s3(root)
    )
    return real.startswith(tuple(folders))


def require_under(roots: Sequence[str], location: str) -> None:
    if not is_under(roots, location):
        allowed = f"which are {', '.join(roots)}" if roots else "of which it has none"
        raise ForbiddenError(
            f"{location!r} is not an absolute path under the server's archive roots, {allowed}; "
            "send the files themselves, or ask the operator to add a root"
        )


def read_location(location: str) -> bytes:
    """A file's or an object's bytes, for `read_files`."""
    from ekgmorph.recordings.reading import local_bytes

    if not s3.is_s3(location):
        return local_bytes(location)
    try:
        content = s3.get_if_within(location, MAX_FILE_BYTES)
    except PermissionError:
        raise RecordingError("S3 denied access to the object; check its permissions") from None
    if content is None:
        raise RecordingError(f"the object is over {MAX_FILE_BYTES // 2**20:,} MiB; split it")
    return content


def read_under_roots(roots: Sequence[str], location: str) -> bytes:
    if not is_under(roots, location):
        raise RecordingError("the file is a link that leads outside the server's archive roots")
    return read_location(location)
