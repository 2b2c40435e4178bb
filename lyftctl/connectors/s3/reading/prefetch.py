"""Downloads small S3 objects several at a time, since each takes a round trip and little else."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice

from lyftctl.connectors.s3.content import READ_AHEAD, ObjectContent
from lyftctl.connectors.s3.reading.marks import content_of
from lyftctl.sdk.buckets.client import Bucket, Entry

GROUP = 16
SMALL = READ_AHEAD // GROUP
"""A group of objects of this size takes no more memory than one read of a large object."""


class Prefetcher:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._threads = bucket, ThreadPoolExecutor(GROUP)
        self._fetched: dict[Entry, Future[ObjectContent]] = {}

    def content(self, entry: Entry, upcoming: Iterable[Entry]) -> ObjectContent:
        """Opens the object, along with those that come next. A failure is raised in its object's turn."""
        if entry.size > SMALL:
            return content_of(self._bucket, entry)
        if entry not in self._fetched:
            group = [entry, *(it for it in islice(upcoming, GROUP - 1) if it.size <= SMALL)]
            self._fetched = {it: self._threads.submit(content_of, self._bucket, it) for it in group}
            # No download may outlast this call. The committer forks workers between reads, and a fork
            # copies whatever locks a thread holds.
            wait(self._fetched.values())
        return self._fetched.pop(entry).result()

    def close(self) -> None:
        self._threads.shutdown()
        self._fetched.clear()
