"""One S3 bucket. An answer counts as success only if it says so: a server may send 200 and then fail."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lyftctl.clients import urls
from lyftctl.model import secrets
from lyftctl.model.errors import JobBlocked, LyftError

MOST_KEYS = 1000
"""How many objects one request can delete."""
ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")


class Refused(JobBlocked):
    """The server answered, and would answer the same again."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


class Missing(Refused):
    """There is no such object, in a bucket that exists."""


class Conflict(Refused):
    """The object is not as the request's condition required."""


class Archived(Refused):
    """The object is in cold storage, and cannot be read until it is restored."""


class Unchanged(Exception):
    """The object is still the one that the caller has."""


REFUSALS = {
    "NoSuchKey": Missing,
    "PreconditionFailed": Conflict,
    "412": Conflict,
    "ConditionalRequestConflict": Conflict,
    "InvalidObjectState": Archived,
}


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    etag: str
    archived: bool = False
    """Its storage class is a cold one. It may have been restored."""


def endpoint_of(options: Mapping[str, Any]) -> str:
    return str(options.get("endpoint") or f"https://s3.{options.get('region', 'us-east-1')}.amazonaws.com")


class Bucket:
    """Any failure raises JobBlocked, so that one is never taken for "not there"."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are a BucketOptions as a plan holds them."""
        self._options, self.name = options, options["bucket-name"]

    def get(self, key: str, unless: str | None = None) -> tuple[bytes, str]:
        """Its bytes and its e-tag. Raises Unchanged if that is `unless`."""
        with self._client() as client:
            found = client.get_object(
                Bucket=self.name, Key=key, **({"IfNoneMatch": unless} if unless else {})
            )
            return found["Body"].read(), self._required(found, "ETag", f"the read of {key}")

    def read(self, entry: Entry, start: int, size: int) -> bytes:
        """A part of the object. Raises Conflict if it is no longer the one that was listed."""
        end = min(start + size, entry.size)
        if end <= start:
            return b""
        with self._client() as client:
            span = f"bytes={start}-{end - 1}"
            found = client.get_object(Bucket=self.name, Key=entry.key, Range=span, IfMatch=entry.etag)
            with found["Body"]:
                if found.get("ETag", "").strip('"') != entry.etag.strip('"'):
                    raise self._refusal(Conflict, f"it sent another version of {entry.key}")
                if found.get("ContentLength", end - start) != end - start:
                    raise self._refusal(Refused, f"it did not send {span} of {entry.key}")
                data: bytes = found["Body"].read()
        return data

    def put(self, key: str, data: bytes, *, new: bool = False, replacing: str | None = None) -> str:
        """Returns its e-tag. With `new`, or the e-tag that it is `replacing`, it may raise Conflict."""
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"} if new else {}
        try:
            with self._client() as client:  # in one part, since a crash would leave others behind unlisted
                answer = client.put_object(Bucket=self.name, Key=key, Body=data, **condition)
        except Missing as error:  # the object to replace is gone
            raise self._refusal(Conflict, error.cause) from None
        return self._required(answer, "ETag", f"the upload of {key}")

    def copy(self, source: Entry, target: str) -> str:
        """Returns the copy's e-tag."""
        with self._client() as client:
            answer = client.copy_object(
                Bucket=self.name,
                Key=target,
                CopySource={"Bucket": self.name, "Key": source.key},
                CopySourceIfMatch=source.etag,
            )
        return self._required(answer.get("CopyObjectResult", {}), "ETag", f"the copy to {target}")

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), MOST_KEYS):
            objects = [{"Key": key} for key in keys[start : start + MOST_KEYS]]
            with self._client() as client:
                answer = client.delete_objects(Bucket=self.name, Delete={"Objects": objects})
            for error in answer.get("Errors", ()):
                if error.get("Code") != "NoSuchKey":
                    raise self._refusal(Refused, f"it did not delete {error.get('Key')}: {error.get('Code')}")
            if not answer.get("Deleted") and not answer.get("Errors"):
                raise JobBlocked(self._describe(f"it did not confirm the deletion of {keys[start]}"))

    def entries(self, folder: str) -> list[Entry]:
        """Every object below a folder, by key."""
        return self.starting_with(f"{folder}/" if folder else "")

    def entry(self, key: str) -> Entry | None:
        return next((it for it in self.starting_with(key) if it.key == key), None)

    def starting_with(self, prefix: str) -> list[Entry]:
        """Through all pages, by key. The empty objects that consoles make to show a folder are left out."""
        found = []
        with self._client() as client:
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix):
                if page.get("IsTruncated", "Name" not in page) and not page.get("NextContinuationToken"):
                    raise JobBlocked(self._describe(f"its listing of {prefix or 'the bucket'} is incomplete"))
                found += [
                    Entry(it["Key"], it["Size"], it["ETag"], it.get("StorageClass") in ARCHIVE_CLASSES)
                    for it in page.get("Contents", ())
                    if it["Size"] or not it["Key"].endswith("/")
                ]
        return sorted(found, key=lambda it: it.key)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Secrets are fetched for each request, so that a key which was rotated is taken up."""
        try:
            from lyftctl.clients import s3_session
        except ImportError:
            raise LyftError(
                "S3 needs an extra that is not installed", "In lyftctl's folder, run `pip install '.[s3]'`."
            ) from None
        options = self._options
        token, proxy = options.get("session-token"), options.get("proxy")
        keys = secrets.fill(options["access-key"]), secrets.fill(options["secret-key"])
        try:
            with s3_session.client(
                endpoint_of(options),
                options.get("region", "us-east-1"),
                proxy and urls.fill(proxy),
                (*keys, token and secrets.fill(token)),
            ) as client:
                yield client
        except s3_session.Failure as error:
            if error.status == 304:
                raise Unchanged from None
            if 300 < error.status < 500 and error.status not in (408, 429):
                raise self._refusal(REFUSALS.get(error.code, Refused), str(error)) from None
            raise JobBlocked(self._describe(str(error))) from None

    def _required(self, answer: Mapping[str, str], field: str, request: str) -> str:
        if not answer.get(field):
            raise JobBlocked(self._describe(f"it did not confirm {request}"))
        return answer[field]

    def _refusal(self, kind: type[Refused], cause: str) -> Refused:
        return kind(self._describe(cause), _brief(cause))

    def _describe(self, cause: str) -> str:
        return f"cannot use the S3 bucket {self.name} at {endpoint_of(self._options)}: {_brief(cause)}"


def _brief(cause: str) -> str:
    return secrets.scrub(cause).partition("\n")[0][:400]
