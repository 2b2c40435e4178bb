"""What a transport declares and does. Its reader and its writer are in `segments.py`."""

from abc import abstractmethod

from lyftctl.sdk.component import Component
from lyftctl.sdk.segments import SegmentReader, SegmentWriter
from lyftctl.sdk.site import JobContext, Site


class Transport(Component):
    """A durable way for events to reach a step."""

    def spans_hosts(self) -> bool:
        """Whether its writers and its reader may be on different hosts."""
        return True

    @abstractmethod
    def writer(self, context: JobContext, step: str) -> SegmentWriter:
        """Open the edge to this step for a job that writes to it, and recover that job's last commit."""

    @abstractmethod
    def reader(self, context: JobContext, step: str) -> SegmentReader:
        """Open the edge for the job that runs this step."""

    @abstractmethod
    def segments(self, site: Site, step: str) -> dict[str, int]:
        """How many events each committed segment holds, for those that are really there. Changes nothing."""
