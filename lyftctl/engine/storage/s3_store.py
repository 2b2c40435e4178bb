"""A store in S3: each segment is staged, named in the checkpoint, then copied to its final name."""

from lyftctl.clients.s3 import Entry
from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.endpoints import JobContext
from lyftctl.engine.storage.s3_segments import FINAL, NAME, STAGED, BucketFolder, BucketSink
from lyftctl.engine.storage.segments import STORED
from lyftctl.model.errors import JobBlocked


def is_staged(key: str) -> bool:
    return key.endswith(STAGED) and bool(NAME.fullmatch(key.rpartition("/")[2]))


def final_name(staged: str) -> str:
    return staged.removeprefix(".").removesuffix(STAGED) + FINAL


def ready_prefix(folder: BucketFolder) -> str:
    """Followed by a staged name, the key of the mark that commits it.

    It names no step or job, so that whichever writes to the store next finishes the publishing.
    """
    return f"ready:{folder.address}:"


class S3StoreSink(BucketSink):
    def __init__(self, context: JobContext, folder: BucketFolder) -> None:
        super().__init__(context, folder)
        self._prefix = ready_prefix(folder)
        self._staged: Entry | None = None
        self._published: list[str] = []
        """Their marks go with the next commit."""
        self._recover()

    def _recover(self) -> None:
        """In this order, a copy of the job that has been replaced cannot touch its successor's work."""
        ready_before, found = self._ready(), self._folder.segments(STAGED, FINAL)
        self._follow(found)
        staged = {name: entry for name, entry in found.items() if name.endswith(STAGED)}
        if not staged and not ready_before:
            return
        self._checkpoints.confirm()
        ready = self._ready()
        for name in (name for name in ready if name in staged):
            self._publish(staged[name], found.get(final_name(name)))
        self._published += [name for name in ready_before if name not in staged]
        self._folder.delete(name for name in self._own(staged) if name not in ready)

    def _ready(self) -> list[str]:
        marks = self._checkpoints.marks([DEPLOYMENT], self._prefix, bool)
        return sorted(key.removeprefix(self._prefix) for _, key in marks)

    def write(self, parcel: Parcel) -> None:
        self._append(parcel.data, parcel.count)

    def _upload(self, stem: str, data: bytes, commit: Commit) -> None:
        name = f".{stem}{STAGED}"
        key = self._folder.key(name)
        self._staged = Entry(key, len(data), self._folder.bucket.put(key, data))
        commit.marks[DEPLOYMENT, self._prefix + name] = True
        commit.counts[DEPLOYMENT, STORED + self._folder.address] += self._events
        self._forget_published(commit)

    def committed(self) -> None:
        staged, self._staged = self._staged, None
        if staged:
            self._publish(staged)

    def _publish(self, staged: Entry, final: Entry | None = None) -> None:
        """The staged object is the only copy of its events until the final one is seen whole."""
        name = staged.key.rpartition("/")[2]
        if not (final and final.size == staged.size):
            self._copy(staged, self._folder.key(final_name(name)))
        self._folder.delete([name])
        self._published.append(name)

    def _copy(self, staged: Entry, key: str) -> None:
        bucket = self._folder.bucket
        try:
            with crash_points("segment-publish"):
                if bucket.copy(staged, key).strip('"') == staged.etag.strip('"'):
                    return
            failure = JobBlocked(f"S3 answered that it had copied {staged.key}, but {key} is not there whole")
        except JobBlocked as error:
            failure = error
        # An encrypted copy has an e-tag of its own, and another recovery may have got there first.
        final = bucket.entry(key)
        if not (final and final.size == staged.size):
            raise failure

    def _forget_published(self, commit: Commit) -> None:
        commit.marks.update({(DEPLOYMENT, self._prefix + name): None for name in self._published})
        self._published = []

    def close(self, commit: Commit) -> None:
        self._recover()  # a copy that was replaced may have uploaded one more since we began
        self._forget_published(commit)
