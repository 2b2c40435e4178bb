from collections.abc import Iterable

from lyftctl.connectors.files.store.edge import FolderEdgeReader, FolderEdgeWriter, edge_segments
from lyftctl.model.manifest import Owned
from lyftctl.sdk.options import LocalPath, Size
from lyftctl.sdk.segments import SegmentReader, SegmentWriter
from lyftctl.sdk.site import JobContext, Site
from lyftctl.sdk.transport import Transport


class FileStoreEdge(Transport):
    """A queue on disk. The step runs in a job of its own, so it can lag or be down without holding
    up the steps before it. Events are deleted from the queue once the step has committed them.
    Unless it is `shared`, only the user who runs the jobs can read it.
    """

    example = """
    file-store:
      path: out/spool
    """

    path: LocalPath
    """A folder for this edge alone."""
    max_bytes: Size = 1 << 30
    """Writers wait while the queue holds this much."""
    shared: bool = False
    """The path is one file system on every host that uses it, and on this machine. An edge that
    crosses groups or is used from Nomad needs this, and apply proves it before any event moves."""

    def spans_hosts(self) -> bool:
        return self.shared

    def owns(self, step: str) -> Iterable[Owned]:
        return [Owned("edge", self.path, step)]

    def writer(self, context: JobContext, step: str) -> SegmentWriter:
        return FolderEdgeWriter(context, step, self.path, self.max_bytes, self.shared)

    def reader(self, context: JobContext, step: str) -> SegmentReader:
        return FolderEdgeReader(context, self.path)

    def segments(self, site: Site, step: str) -> dict[str, int]:
        return edge_segments(site.base / self.path, site.run_id, site.progress)
