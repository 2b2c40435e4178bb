"""Downloads small S3 objects several at a time, since each takes a round trip and little else."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from lyftctl.connectors.s3.reading.content import READ_AHEAD, ObjectContent
from lyftctl.sdk.buckets.client import Bucket, Entry

WINDOW_OBJECTS = 16
SMALL = READ_AHEAD // WINDOW_OBJECTS
"""A full window of objects of this size takes no more memory than one read of a large object."""


class Prefetcher:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._threads = bucket, ThreadPoolExecutor(WINDOW_OBJECTS)
        self._window: dict[Entry, Future[ObjectContent]] = {}

    def content(self, entry: Entry, upcoming: Iterable[Entry]) -> ObjectContent:
        """Open the object, and start on the next small ones. A failure is raised in its object's turn."""
        wanted = [entry, *(it for it in islice(upcoming, WINDOW_OBJECTS - 1) if it.size <= SMALL)]
        self._window = {
            it: self._window.get(it) or self._threads.submit(ObjectContent, self._bucket, it) for it in wanted
        }
        return self._window.pop(entry).result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
