"""Reads the files that are there now, to their ends, one at a time."""

import time
from collections import deque
from pathlib import Path

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.endpoints import Source, Taken
from lyftctl.engine.storage.file_tracker import FileTracker, ReadOptions
from lyftctl.engine.storage.lookalikes import Lookalikes
from lyftctl.engine.storage.output_copies import originals_of
from lyftctl.engine.storage.records import RecordReader, Rewritten
from lyftctl.engine.storage.survey import Found, Survey

PAUSE_SECONDS = 0.1


class FileSource(Source):
    def __init__(self, tracker: FileTracker, options: ReadOptions, lookalikes: Lookalikes | None) -> None:
        """Without `lookalikes` it waits for no rotation, as suits a sample."""
        self._tracker, self._options, self._lookalikes = tracker, options, lookalikes
        self._ended: set[tuple[str | None, int]] = set()
        """By generation and inode. To go back to a file that grows would be to cut another line."""
        self._reader: RecordReader | None = None
        self._scan()

    def _scan(self) -> None:
        self._awaits_copy = False
        self._by_path: dict[Path, Found] = {}
        begun = (file for file in self._tracker.scan(self._may_begin).files if file.position.first)
        begun = (file for file in begun if (file.generation, file.stat.st_ino) not in self._ended)
        self._queue = deque(file for file in begun if not file.finished and self._options.is_old_enough(file))

    def _may_begin(self, file: Found, head: bytes, others: Survey) -> bool:
        """Only a file that is named like a rotated copy waits, so that other twins cost no time."""
        if not self._options.is_old_enough(file):
            return False
        self._by_path = self._by_path or {Path(it.name): it for it in others.files}
        twins = [self._by_path[it] for it in originals_of(Path(file.name)) if it in self._by_path]
        waits = self._lookalikes is not None and self._lookalikes.must_wait(file, head, twins)
        self._awaits_copy |= waits
        return not waits

    def take(self, budget: int) -> Taken | None:
        chunk = self._next_chunk(budget)
        if chunk is None and self._awaits_copy:
            time.sleep(PAUSE_SECONDS)
            self._scan()
            return self._tracker.taken(None) or Taken(None)  # nothing at all would mean the end
        return self._tracker.taken(chunk)

    def _next_chunk(self, budget: int) -> Chunk | None:
        while self._queue:
            self._reader = self._reader or self._tracker.open(self._queue[0])
            try:
                if self._reader is None:
                    raise Rewritten
                if chunk := self._tracker.read(self._reader, budget, complete=True):
                    return chunk
                file = self._queue.popleft()
                self._ended.add((file.generation, file.stat.st_ino))
                self.close()
            except Rewritten:
                self.close()
                self._scan()
        return None

    def exhausted(self) -> bool:
        return not (self._queue or self._awaits_copy)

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
