"""S3-compatible storage or a shared folder, through obstore."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, S3Store

from evalfleet.spec.errors import ConfigurationError, UnavailableError
from evalfleet.store import metrics

log = logging.getLogger(__name__)


class RefusedError(UnavailableError):
    """The storage answered, and it will take the operator to change its answer."""


class Bucket:
    """Calls raise UnavailableError, or FileNotFoundError for a missing object or bucket."""

    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._store = _opened(url)
        except (BaseError, OSError, ValueError) as error:
            raise ConfigurationError(f"--blobs: cannot use {url}: {_summary(error)}") from None

    def put(self, path: str, data: bytes | memoryview) -> None:
        with self._translating():
            # In one request, since a process that dies would leave the parts of several behind.
            obstore.put(self._store, path, data, use_multipart=False)
        metrics.BLOB_BYTES.labels("written").inc(len(data))

    def get(self, path: str, start: int, stop: int) -> memoryview:
        """Fewer bytes, if the object is too short."""
        with self._translating():
            try:
                data = memoryview(obstore.get_range(self._store, path, start=start, end=stop))
            except BaseError:
                if obstore.head(self._store, path)["size"] >= stop:
                    raise
                return memoryview(b"")
        metrics.BLOB_BYTES.labels("read").inc(len(data))
        return data

    def exists(self, path: str) -> bool:
        with self._translating(), contextlib.suppress(FileNotFoundError):
            return bool(obstore.head(self._store, path))
        return False

    def sizes(self, folder: str) -> dict[str, int]:
        """Of every object under a folder, by its path."""
        with self._translating():
            pages = obstore.list(self._store, folder, chunk_size=1000)
            return {one["path"]: one["size"] for page in pages for one in page}

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:  # Not every S3-compatible server can delete several at once.
            with self._translating(), contextlib.suppress(FileNotFoundError):
                obstore.delete(self._store, path)

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except (BaseError, OSError) as error:
            metrics.BLOB_ERRORS.labels("unavailable").inc()
            denied = isinstance(error, PermissionDeniedError | UnauthenticatedError)
            lasting = denied or isinstance(self._store, LocalStore)
            message = f"the blobs at {self._url} are unavailable: {_summary(error)}"
            log.warning(message)
            raise (RefusedError if lasting else UnavailableError)(message) from None


def checked_url(url: str) -> str:
    """Raises ConfigurationError, which does not quote a URL that may hold a secret."""
    if not re.fullmatch(r"s3://[\w.-]+(/[^?#@]*)?|file:///.*|((?!://|^s3:|^file:).)+", url):
        raise ConfigurationError(
            "--blobs: expected s3://BUCKET/PREFIX, file:///FOLDER or a folder's path. S3's "
            "credentials and endpoint go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and "
            "AWS_ENDPOINT_URL"
        )
    return url


def _opened(url: str) -> LocalStore | S3Store:
    if url.startswith("s3://"):
        # Its own retries take minutes. Our callers try again by themselves.
        return S3Store.from_url(
            url,
            client_options={"allow_http": True},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=3)},
        )
    folder = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
    return LocalStore(Path(folder).expanduser(), mkdir=True, automatic_cleanup=True)


def _summary(error: Exception) -> str:
    """obstore adds a dump of the Rust error after an empty line."""
    return " ".join(str(error).partition("\n\nDebug source")[0].split())[:400]
