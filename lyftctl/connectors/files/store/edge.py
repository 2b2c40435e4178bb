"""The reading of any durable edge, and the two sides of one on a file system."""

import time
from contextlib import suppress
from pathlib import Path

from lyftctl.codecs import blocks
from lyftctl.codecs.content import Content
from lyftctl.connectors.files.store.segments import EDGE_SUFFIX, SegmentSink, own_files, published
from lyftctl.connectors.files.store.signs import SUFFIX, Signer
from lyftctl.engine.queues.edge_reader import SEGMENT, Cursor, SegmentSource
from lyftctl.model.text import size
from lyftctl.sdk.batch import Payload
from lyftctl.sdk.progress import Commit, Progress
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.source import Taken
from lyftctl.sdk.system.disk import sync_folder

RECOUNT_SECONDS = 5


def waiting_events(folder: Path, run_id: str, progress: Progress, step: str) -> int:
    cursors = progress.marks(step, SEGMENT, Cursor)
    segments = published(folder, run_id, EDGE_SUFFIX, progress)
    return sum(it.events - cursors.get(it.name, Cursor()).events for it in segments)


class EdgeSink(SegmentSink):
    def __init__(self, context: JobContext, step: str, name: str, cap: int, shared: bool) -> None:
        # It may hold events that a later step redacts. On another host, its reader may be another user.
        super().__init__(context, step, name, EDGE_SUFFIX, 0o666 if shared else 0o600)
        self._cap, self._bytes, self._counted = cap, 0, 0.0

    def obstacle(self) -> str | None:
        if self._bytes >= self._cap or time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._bytes, self._counted = 0, time.monotonic()
            for path in own_files(self.folder, self.run_id):
                with suppress(FileNotFoundError):
                    self._bytes += 0 if path.suffix == SUFFIX else path.stat().st_size
        if self._bytes >= self._cap:
            return f"the edge to step {self.step} is full: {self.name} is at its cap of {size(self._cap)}"
        return super().obstacle()

    def write(self, payload: Payload) -> None:
        self.append(blocks.header(payload), 0)
        self.append(payload.data, payload.count)
        self._bytes += len(payload.origins) + len(payload.data)


class EdgeSource(SegmentSource):
    def __init__(self, context: JobContext, step: str, name: str) -> None:
        self._signer = Signer(context, name)
        self._signer.sign()
        super().__init__(context, step, name)

    def take(self, budget: int) -> Taken | None:
        spent = len(self._spent)
        taken = super().take(budget)
        if taken and len(self._spent) > spent:
            self._signer.count(taken.changes, next(reversed(self._spent.values())))
        return taken

    def committed(self, commit: Commit) -> None:
        self._signer.sign(self._signer.counted_in(commit))  # before any segment is deleted
        super().committed(commit)

    @property
    def _folder(self) -> Path:
        return self._context.base / self._name

    def _segments(self) -> dict[str, int]:
        return {it.name: it.events for it in published(self._folder, self._context.run_id, EDGE_SUFFIX)}

    def _open(self, name: str) -> Content:
        return Content(self._folder / name)

    def _delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
        sync_folder(self._folder)
