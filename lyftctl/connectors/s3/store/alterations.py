"""Whether each version of a store's objects is what was written, which the digest in its name tells."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from xxhash import xxh3_64

from lyftctl.connectors.s3.store.segments import part
from lyftctl.sdk.buckets.client import (
    Archived,
    Bucket,
    BucketRefusal,
    Conflict,
    Entry,
    NoSuchObject,
    side_by_side,
)
from lyftctl.sdk.buckets.objects import RunObjects

_digests: dict[tuple[str, str, str, int], str] = {}
"""The hashes so far, since one destroy looks several times. A staged object and its copy may share one."""


def alterations(objects: RunObjects, segments: Iterable[Entry]) -> dict[str, str]:
    """By name, why a segment is not as written, or cannot be shown to be.
    `segments` holds no delete marker."""
    alike: dict[tuple[str, str, str, int], list[Entry]] = defaultdict(list)
    for entry in segments:
        alike[objects.address, part(objects.name(entry), "digest"), entry.etag, entry.size].append(entry)
    faults = side_by_side(partial(_fault, objects.bucket), alike.items())
    return {
        objects.name(entry): fault if entry.current else f"{fault} (an old version)"
        for entries, fault in zip(alike.values(), faults, strict=True)
        if fault
        for entry in entries
    }


def _fault(bucket: Bucket, alike: tuple[tuple[str, str, str, int], list[Entry]]) -> str | None:
    known, entries = alike
    try:
        if known not in _digests:
            _digests[known] = _digest(bucket, max(entries, key=lambda it: (it.current, it.key)))
    except NoSuchObject:  # a job may publish it, or another program take it, as we look
        return None
    except Archived:
        return "in cold storage, and so not shown to be as written"
    except BucketRefusal as error:
        return f"unreadable ({error.cause}), and so not shown to be as written"
    return None if _digests[known] == known[1] else "not what was written"


def _digest(bucket: Bucket, entry: Entry) -> str:
    """The object's hash. Asking by version takes a permission of its own, so that is the last resort."""
    if entry.current and entry.version:
        with suppress(NoSuchObject, Conflict):
            return _hashed(bucket.pieces(entry.key, entry.etag))
    return _hashed(bucket.pieces(entry.key, entry.etag, entry.version))


def _hashed(pieces: Iterable[bytes]) -> str:
    digest = xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()
