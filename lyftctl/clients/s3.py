"""One S3 bucket. obstore's threads do not survive a fork, so a process that forks jobs must not use it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from lyftctl.model import secrets
from lyftctl.model.errors import JobBlocked, LyftError

if TYPE_CHECKING:
    from obstore.store import S3Store

KEYS = {"access-key": "access_key_id", "secret-key": "secret_access_key", "session-token": "session_token"}
_ENVIRONMENT = threading.Lock()


class Missing(JobBlocked):
    """There is no such object."""


class Conflict(JobBlocked):
    """The object is not as the request's condition required."""


class Unchanged(Exception):
    """The object is still the one that the caller has."""


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    etag: str


def endpoint_of(options: Mapping[str, Any]) -> str:
    return str(options.get("endpoint") or f"https://s3.{options.get('region', 'us-east-1')}.amazonaws.com")


@contextmanager
def _without_aws_variables() -> Iterator[None]:
    """obstore always reads them, and lets AWS_ENDPOINT_URL_S3 override the endpoint that was reviewed."""
    with _ENVIRONMENT:
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.upper().startswith("AWS_")}
        try:
            yield
        finally:
            os.environ.update(hidden)


class Bucket:
    """Any failure raises JobBlocked, so that one is never taken for "not there"."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are a BucketOptions as a plan holds them."""
        self._options, self.name = options, options["bucket-name"]
        self._opened: tuple[dict[str, str], S3Store] | None = None

    def get(self, key: str, unless: str | None = None) -> tuple[bytes, str]:
        """Its bytes and its e-tag. Raises Unchanged if that is `unless`."""
        with self._store() as store:
            found = store.get(key, options={"if_none_match": unless} if unless else None)
            etag = str(found.meta["e_tag"])
            return bytes(found.bytes()), etag

    def read(self, entry: Entry, start: int, size: int) -> bytes:
        """A part of the object. Raises Conflict if it is no longer the one that was listed."""
        end = min(start + size, entry.size)
        if end <= start:
            return b""
        with self._store() as store:
            return bytes(
                store.get(entry.key, options={"range": (start, end), "if_match": entry.etag}).bytes()
            )

    def put(self, key: str, data: bytes, *, new: bool = False, replacing: str | None = None) -> str:
        """Returns its e-tag. With `new`, or the e-tag that it is `replacing`, it may raise Conflict."""
        mode: Any = {"e_tag": replacing} if replacing else "create" if new else "overwrite"
        with self._store() as store:  # in one part, since a crash would leave others behind unlisted
            return str(store.put(key, data, mode=mode, use_multipart=False)["e_tag"])

    def copy(self, source: str, target: str) -> None:
        with self._store() as store:
            store.copy(source, target)

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with self._store() as store:
                store.delete(list(keys))

    def entries(self, folder: str) -> list[Entry]:
        """Every object below a folder, through all pages, by key."""
        with self._store() as store:
            listed = store.list(folder or None).collect()
        return sorted(
            (Entry(it["path"], it["size"], str(it["e_tag"])) for it in listed), key=lambda it: it.key
        )

    @contextmanager
    def _store(self) -> Iterator["S3Store"]:
        try:
            from obstore import exceptions
        except ImportError:
            raise LyftError(
                "S3 needs an extra that is not installed", "In lyftctl's folder, run `pip install '.[s3]'`."
            ) from None
        try:
            yield self._open()
        except exceptions.NotModifiedError:
            raise Unchanged from None
        except (exceptions.PreconditionError, exceptions.AlreadyExistsError) as error:
            raise Conflict(self._describe(error)) from None
        except (FileNotFoundError, exceptions.NotFoundError) as error:
            raise Missing(self._describe(error)) from None
        except (exceptions.BaseError, OSError) as error:
            raise JobBlocked(self._describe(error)) from None

    def _open(self) -> "S3Store":
        """Again whenever a key has been rotated."""
        from obstore.store import S3Store

        options = self._options
        config: Any = {name: secrets.fill(options[key]) for key, name in KEYS.items() if options.get(key)}
        if self._opened is None or self._opened[0] != config:
            place = {"endpoint": endpoint_of(options), "region": options.get("region", "us-east-1")}
            with _without_aws_variables():
                store = S3Store(
                    self.name,
                    config=config | place,
                    client_options={"allow_http": True, "connect_timeout": "5s", "timeout": "30s"},
                    retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=15)},
                )
            self._opened = config, store
        return self._opened[1]

    def _describe(self, error: Exception) -> str:
        cause = secrets.scrub(str(error)).partition("\n")[0][:400]
        return f"cannot use the S3 bucket {self.name} at {endpoint_of(self._options)}: {cause}"
