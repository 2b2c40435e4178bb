from collections.abc import Iterable

from lyftctl.engine.components.base import Output, Unsafe
from lyftctl.engine.components.options import LocalPath
from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.endpoints import JobContext, Sink
from lyftctl.engine.storage.segments import NEWEST, STORED, SegmentSink, unknown_events
from lyftctl.engine.storage.signs import OlderState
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
    shared: bool = False
    """The path is one file system on the nodes and on this machine. Nomad needs this, and apply
    proves it before any event moves."""

    def unsafe_on_cluster(self, pinned: bool) -> Unsafe | None:
        hint = "use `s3`; or, if the nodes and this machine mount one file system there, set `shared: true`"
        return (
            None if self.shared else Unsafe("a node's own folder is out of reach of verify and destroy", hint)
        )

    def owns(self, step: str) -> Iterable[Owned]:
        return [Owned("store", self.path, step)]

    def open(self, context: JobContext, step: str) -> Sink:
        return _StoreSink(context, step, self.path)


class _StoreSink(SegmentSink):
    def __init__(self, context: JobContext, step: str, name: str) -> None:
        # Replicas go by the signs alone, since the others publish while one looks.
        if context.job.replicas == 1 and (unknown := unknown_events(context, name)):
            raise OlderState(name, unknown)
        super().__init__(context, step, name, ".jsonl")
        self._uncounted = 0
        self._newest = (DEPLOYMENT, f"{NEWEST}{name}:{context.job.name}")
        # Keep the order even if the clock goes back, and the earlier segments have been taken away.
        self._tick = max(self._tick, context.progress.mark(*self._newest, int) or 0)

    def write(self, parcel: Parcel) -> None:
        super().write(parcel)
        self._uncounted += parcel.count

    def sync(self, commit: Commit) -> None:
        super().sync(commit)
        if self._uncounted:
            commit.counts[DEPLOYMENT, STORED + self.name] += self._uncounted
            commit.marks[self._newest] = self._tick
            self._uncounted = 0
