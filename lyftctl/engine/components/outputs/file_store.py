from collections.abc import Iterable

from lyftctl.engine.components.base import Output
from lyftctl.engine.components.options import LocalPath
from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.endpoints import JobContext, Sink
from lyftctl.engine.storage.segments import STORED, SegmentSink
from lyftctl.model.manifest import Owned


class FileStore(Output):
    """Writes events to a folder of immutable `*.jsonl` segments, exactly once through any crash.

    A segment appears whole or not at all, and names sort by age, so other programs can pick them up.
    """

    example = """
    file-store:
      path: out/archive
    """

    path: LocalPath
    """The folder."""

    def owns(self, step: str) -> Iterable[Owned]:
        return [Owned("store", self.path, step)]

    def open(self, context: JobContext, step: str) -> Sink:
        return _StoreSink(context, step, self.path)


class _StoreSink(SegmentSink):
    def __init__(self, context: JobContext, step: str, name: str) -> None:
        super().__init__(context, step, name, ".jsonl")
        self._uncounted = 0

    def write(self, parcel: Parcel) -> None:
        super().write(parcel)
        self._uncounted += parcel.count

    def sync(self, commit: Commit) -> None:
        super().sync(commit)
        if self._uncounted:
            commit.counts[DEPLOYMENT, STORED + self.name] += self._uncounted
            self._uncounted = 0
