"""Where large arrays and models live: a folder or an S3 prefix."""

import contextlib
import errno
import shutil
from collections.abc import Iterator
from pathlib import Path

from ekgmorph.archives import s3
from ekgmorph.errors import CapacityError, InputError, UnavailableError
from ekgmorph.files import make_private_folder, write_durably


class Store:
    """Keys are relative paths. A write is durable when it returns; a missing key is a KeyError."""

    def __init__(self, location: str) -> None:
        if "://" in location and not s3.is_s3(location):
            raise InputError(f"the store is {location!r}; give a folder or s3://bucket/prefix")
        self._root = location.rstrip("/")
        self._in_s3 = s3.is_s3(location)

    def put(self, key: str, content: bytes) -> None:
        with _translated():
            if self._in_s3:
                s3.put(f"{self._root}/{key}", content)
            else:
                path = Path(self._root, key)
                make_private_folder(path.parent)
                write_durably(path, content)

    def get(self, key: str) -> bytes:
        with _translated():
            try:
                return (
                    s3.get(f"{self._root}/{key}")
                    if self._in_s3
                    else Path(self._root, key).read_bytes()
                )
            except FileNotFoundError:
                raise KeyError(key) from None

    def delete(self, key: str) -> None:
        with _translated():
            if self._in_s3:
                s3.delete(f"{self._root}/{key}")
            else:
                Path(self._root, key).unlink(missing_ok=True)

    def delete_folder(self, key: str) -> None:
        with _translated():
            if self._in_s3:
                for url in s3.walk(f"{self._root}/{key}"):
                    s3.delete(url)
            else:
                with contextlib.suppress(FileNotFoundError):
                    shutil.rmtree(Path(self._root, key))


def job_folder(job: str) -> str:
    return f"jobs/{job}"


def input_key(job: str, first_input: int) -> str:
    return f"{job_folder(job)}/input-{first_input}.pb"


def result_key(job: str, first_input: int, lease: str) -> str:
    """Unique to the lease, so that a worker who has lost it cannot overwrite a committed result."""
    return f"{job_folder(job)}/result-{first_input}-{lease}.pb"


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise CapacityError("the server's store is full; retry once it has space") from None
        raise UnavailableError(f"the server's store cannot be used ({error.strerror})") from None
