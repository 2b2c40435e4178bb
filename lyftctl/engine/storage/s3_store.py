"""A store in S3: each segment is staged, named in the checkpoint, then copied to its final name."""

from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.crash_points import crash_points
from lyftctl.engine.storage.endpoints import JobContext
from lyftctl.engine.storage.s3_segments import NAME, BucketFolder, BucketSink
from lyftctl.engine.storage.segments import STORED
from lyftctl.model.errors import JobBlocked

STAGED, FINAL = ".staged", ".jsonl"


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
        self._staged: str | None = None
        self._published: list[str] = []
        """Their marks go with the next commit."""
        self._recover()

    def _recover(self) -> None:
        """In this order, a copy of the job that has been replaced cannot touch its successor's work."""
        found = self._folder.names(STAGED, FINAL)
        self._follow(found)
        staged = [name for name in found if name.endswith(STAGED)]
        if not staged and not self._ready():
            return
        self._checkpoints.confirm()
        ready = self._ready()
        for name in ready:
            if name in staged or final_name(name) in found:  # any other is newer than the listing
                self._publish(name)
        self._folder.delete(name for name in self._own(staged) if name not in ready)

    def _ready(self) -> list[str]:
        marks = self._checkpoints.marks([DEPLOYMENT], self._prefix, bool)
        return sorted(key.removeprefix(self._prefix) for _, key in marks)

    def write(self, parcel: Parcel) -> None:
        self._append(parcel.data, parcel.count)

    def _upload(self, stem: str, data: bytes, commit: Commit) -> None:
        self._staged = f".{stem}{STAGED}"
        self._folder.bucket.put(self._folder.key(self._staged), data)
        commit.marks[DEPLOYMENT, self._prefix + self._staged] = True
        commit.counts[DEPLOYMENT, STORED + self._folder.address] += self._events
        self._forget_published(commit)

    def committed(self) -> None:
        staged, self._staged = self._staged, None
        if staged:
            self._publish(staged)

    def _publish(self, staged: str) -> None:
        folder = self._folder
        try:
            with crash_points("segment-publish"):
                folder.bucket.copy(folder.key(staged), folder.key(final_name(staged)))
        except JobBlocked:  # servers differ in how they say that the source is missing
            if final_name(staged) not in folder.names(FINAL):  # else another recovery got there first
                raise
        folder.delete([staged])
        self._published.append(staged)

    def _forget_published(self, commit: Commit) -> None:
        commit.marks.update({(DEPLOYMENT, self._prefix + name): None for name in self._published})
        self._published = []

    def close(self, commit: Commit) -> None:
        self._recover()  # a copy that was replaced may have uploaded one more since we began
        self._forget_published(commit)
