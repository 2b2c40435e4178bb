from collections.abc import Iterable

from lyftctl.connectors.files.store.edge import EdgeSink, EdgeSource, waiting_events
from lyftctl.model.manifest import Owned
from lyftctl.sdk.component import Transport
from lyftctl.sdk.options import LocalPath, Size
from lyftctl.sdk.sink import Sink
from lyftctl.sdk.site import JobContext, Site
from lyftctl.sdk.source import Source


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

    def writer(self, context: JobContext, step: str) -> Sink:
        return EdgeSink(context, step, self.path, self.max_bytes, self.shared)

    def reader(self, context: JobContext, step: str) -> Source:
        return EdgeSource(context, step, self.path)

    def stored(self, site: Site, step: str) -> int:
        return waiting_events(site.base / self.path, site.run_id, site.progress, step)
