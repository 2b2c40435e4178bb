"""The segments of a durable edge in a folder. A segment counts once it has its final name."""

from contextlib import suppress
from pathlib import Path
from typing import IO

from lyftctl.connectors.files.store.segments import EDGE_SUFFIX, SegmentSink, own_files, published
from lyftctl.connectors.files.store.signs import SUFFIX, Signer
from lyftctl.sdk.progress import Commit, Progress
from lyftctl.sdk.segments import SegmentReader, SegmentWriter
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.system.disk import sync_folder


def edge_segments(folder: Path, run_id: str, progress: Progress | None = None) -> dict[str, int]:
    """How many events each segment holds. With the progress, also those committed but not yet renamed."""
    return {it.name: it.events for it in published(folder, run_id, EDGE_SUFFIX, progress)}


class FolderEdgeWriter(SegmentSink, SegmentWriter):
    def __init__(self, context: JobContext, step: str, name: str, cap: int, shared: bool) -> None:
        # An edge may hold events that a later step redacts, so it is private unless it is shared.
        # On another host, its reader may be another user.
        super().__init__(context, step, name, EDGE_SUFFIX, 0o666 if shared else 0o600)
        self.address, self.cap = name, cap

    def stored_bytes(self) -> int:
        total = 0
        for path in own_files(self.folder, self.run_id):
            with suppress(FileNotFoundError):
                total += 0 if path.suffix == SUFFIX else path.stat().st_size
        return total


class FolderEdgeReader(SegmentReader):
    def __init__(self, context: JobContext, name: str) -> None:
        self.address, self._folder, self._run_id = name, context.base / name, context.run_id
        self._signer = Signer(context, name)
        self._signer.sign()

    def segments(self) -> dict[str, int]:
        return edge_segments(self._folder, self._run_id)

    def open(self, name: str) -> IO[bytes]:
        return (self._folder / name).open("rb")

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
        sync_folder(self._folder)

    def finished(self, name: str, events: int, commit: Commit) -> None:
        self._signer.count(commit, events)

    def committed(self, commit: Commit) -> None:
        self._signer.sign(self._signer.counted_in(commit))
