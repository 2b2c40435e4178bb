"""Reads the files that are there now, to their ends, one at a time."""

from collections import deque

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.endpoints import Source, Taken
from lyftctl.engine.storage.file_tracker import FileTracker, ReadOptions
from lyftctl.engine.storage.records import RecordReader, Rewritten


class FileSource(Source):
    def __init__(self, tracker: FileTracker, options: ReadOptions) -> None:
        self._tracker, self._options = tracker, options
        self._reader: RecordReader | None = None
        self._scan()

    def _scan(self) -> None:
        begun = (file for file in self._tracker.scan().files if file.position.first)
        self._queue = deque(file for file in begun if not file.finished and self._options.is_old_enough(file))

    def take(self, budget: int) -> Taken | None:
        return self._tracker.taken(self._next_chunk(budget))

    def _next_chunk(self, budget: int) -> Chunk | None:
        while self._queue:
            self._reader = self._reader or self._tracker.open(self._queue[0])
            try:
                if self._reader is None:
                    raise Rewritten
                if chunk := self._tracker.read(self._reader, budget, complete=True):
                    return chunk
                self._queue.popleft()
                self.close()
            except Rewritten:
                self.close()
                self._scan()
        return None

    def exhausted(self) -> bool:
        return not self._queue

    def unread_bytes(self) -> int:
        return self._tracker.unread_bytes(self._queue)

    def notes(self) -> list[str]:
        return self._tracker.losses()

    def faults(self) -> list[str]:
        return list(self._tracker.damaged.values())

    def close(self) -> None:
        if self._reader:
            self._reader.content.file.close()
            self._reader = None
