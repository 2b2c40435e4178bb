"""What a transport supplies: somewhere to keep the segments of a durable edge.

An edge is the queue in front of a step. A segment is the immutable file or object that holds what one commit
put in it. The engine frames the events, reads them back, finds damage and keeps the reader's cursor. A
transport only stores, lists, opens and deletes segments.

A store is an output that is made of segments. The functions here keep the counts of stores and edges alike,
wherever those are.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO

from msgspec import Struct

from lyftctl.model.ledger import DELIVERED, DEQUEUED, PASSED_ON, QUEUED, TAKEN_OVER
from lyftctl.sdk.progress import DEPLOYMENT, Commit, Progress
from lyftctl.sdk.sink import Sink

SEGMENT = "segment:"
"""Followed by a segment's name, the mark that holds the reader's Cursor in it."""
STORED = "stored:"
"""Followed by a store's address, the counter of the events in all the segments that were written to it."""


class Cursor(Struct, frozen=True):
    """How much of a segment its reader has taken."""

    offset: int = 0
    """Where the block to go on with starts."""
    row: int = 0
    """The next event within that block."""
    events: int = 0


def waiting_events(segments: Mapping[str, int], progress: Progress, step: str) -> int:
    """How many events the step has yet to take, given how many each segment of its edge holds."""
    cursors = progress.marks(step, SEGMENT, Cursor)
    return sum(events - cursors.get(name, Cursor()).events for name, events in segments.items())


def stored_events(progress: Progress, address: str) -> int:
    """How many events have been committed to the store at this address."""
    return progress.count(DEPLOYMENT, STORED + address)


def take_over_stored(commit: Commit, step: str, address: str, events: int) -> None:
    """Counts as delivered the events that a store holds and a restored state does not know of."""
    commit.counts[DEPLOYMENT, STORED + address] += events
    commit.counts.update({(step, DELIVERED): events, (step, TAKEN_OVER): events})


def take_over_waiting(commit: Commit, step: str, more: int) -> None:
    """Levels the ledger with an edge in which `more` events wait than it has pending, or fewer if below 0."""
    for counter in (QUEUED, TAKEN_OVER) if more > 0 else (DEQUEUED, PASSED_ON):
        commit.counts[step, counter] += abs(more)


class SegmentWriter(Sink):
    """A sink that stores the payloads of each commit, byte for byte, as one segment.

    Segments' names must sort in the order in which they were written.
    """

    address: str
    """Where the edge is, for messages."""
    cap: int
    """The job takes no input while the edge holds this many bytes."""

    @abstractmethod
    def stored_bytes(self) -> int:
        """The size of all the edge's segments, whichever job wrote them."""


class SegmentReader(ABC):
    """Gives the job that reads an edge its segments."""

    address: str
    """Where the edge is, for messages."""
    downloads = False
    """Whether `open` waits for a network. It is then called on another thread, one segment ahead."""

    @abstractmethod
    def segments(self) -> dict[str, int]:
        """How many events each committed segment holds, by its name."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """A segment's bytes, as a file that can seek."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a segment whose events have all been committed. It is no error if it is gone already."""

    def finished(self, name: str, events: int, commit: Commit) -> None:
        """Called with the commit that takes a segment's last event, to add marks of the transport's own."""

    def committed(self, commit: Commit) -> None:
        """Called once a commit is durable, before any segment that it finished is deleted."""

    def forget(self, name: str, commit: Commit) -> None:
        """Called with the commit that drops the cursor of a deleted segment, to drop other marks too."""
