"""S3 buckets, configured by the usual `AWS_*` variables."""

import contextlib
import functools
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from ekgmorph.errors import UnavailableError

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"


def is_s3(location: str) -> bool:
    return location.startswith(SCHEME)


@contextlib.contextmanager
def _opened(url: str) -> Iterator[tuple["S3Store", str]]:
    """The bucket and the key. May raise FileNotFoundError and PermissionError, as a disk does."""
    from obstore import exceptions

    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    try:
        yield _bucket(bucket), key
    except exceptions.PermissionDeniedError:
        raise PermissionError(13, "permission denied by S3") from None
    except exceptions.InvalidPathError:
        raise FileNotFoundError from None
    except exceptions.BaseError as error:
        # The error's own text quotes the key, which may name a patient.
        raise UnavailableError(
            f"S3 bucket {bucket!r} cannot be used ({type(error).__name__}); check that it exists, "
            "and the AWS_* endpoint and keys"
        ) from None


@functools.cache
def _bucket(name: str) -> "S3Store":
    from obstore.store import S3Store

    # Callers retry for themselves, and would rather hear of an outage in seconds than minutes.
    return S3Store(name, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=5)})


def get(url: str) -> bytes:
    with _opened(url) as (bucket, key):
        return bucket.get(key).bytes().to_bytes()


def get_if_within(url: str, most_bytes: int) -> bytes | None:
    """None if the object is larger, without downloading it."""
    with _opened(url) as (bucket, key):
        response = bucket.get(key)
        return response.bytes().to_bytes() if response.meta["size"] <= most_bytes else None


def put(url: str, content: bytes) -> None:
    with _opened(url) as (bucket, key):
        bucket.put(key, content, use_multipart=False)


def delete(url: str) -> None:
    with _opened(url) as (bucket, key), contextlib.suppress(FileNotFoundError):
        bucket.delete(key)


def walk(url: str) -> Iterator[str]:
    """The URL of each object below a prefix, in the order that a folder on disk would have."""
    with _opened(url.rstrip("/")) as (bucket, prefix):
        root = url.rstrip("/").removesuffix(prefix).rstrip("/")
        keys = [
            item["path"] for page in bucket.list(prefix or None, chunk_size=1000) for item in page
        ]
    # Not every server lists in order, and a resumed run counts on it.
    keys.sort(key=lambda key: key.replace("/", "\0"))
    return (f"{root}/{key}" for key in keys)
