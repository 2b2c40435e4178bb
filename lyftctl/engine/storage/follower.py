"""Follows files as they grow, rotate, are compressed and are deleted."""

import os
import time
from collections import deque
from heapq import nlargest

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.endpoints import Source, Taken
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.file_tracker import FileTracker, ReadOptions
from lyftctl.engine.storage.folder_watch import FolderWatch
from lyftctl.engine.storage.lookalikes import Lookalikes, is_fresh, quiet_for
from lyftctl.engine.storage.positions import WINDOW, Stamp, first_line, stamp
from lyftctl.engine.storage.records import RecordReader, Rewritten
from lyftctl.engine.storage.survey import Found, Survey, peek

OPEN_FILES = 32
"""The newest files are held open, so that they can be finished even if they are deleted."""
GRACE_SECONDS = 5
"""How long a deleted file, or one moved to another folder, is watched for late writes."""
SCAN_SECONDS, LONGEST_SCAN_SECONDS = 0.25, 30
LONGEST_BUSY_PAUSE_SECONDS = 2
IDLE_SHARE, BUSY_SHARE = 0.003, 0.1
"""How much of the time may go to scanning, when nothing is heard of a change and when something is."""


class Follower(Source):
    steady = False

    def __init__(self, tracker: FileTracker, selection: Selection, options: ReadOptions) -> None:
        self._tracker, self._selection, self._options = tracker, selection, options
        self._watch = FolderWatch()
        self._files: dict[str, Found] = {}
        self._readers: dict[str, RecordReader] = {}
        self._departed: set[str] = set()
        """Open files that the selection no longer reaches."""
        self._queue: deque[str] = deque()
        self._checked: dict[str, Stamp] = {}
        self._caught_up: dict[str, Stamp] = {}
        self._lookalikes = Lookalikes(selection)
        self._notes: list[str] = []
        self._heard, self._scanned_at, self._scan_cost = True, 0.0, 0.0
        self._scan()

    def tick(self) -> None:
        self._heard |= self._watch.changed()
        if self._heard:
            pause = min(max(self._scan_cost / BUSY_SHARE, 0.02), LONGEST_BUSY_PAUSE_SECONDS)
        else:
            pause = min(max(self._scan_cost / IDLE_SHARE, SCAN_SECONDS), LONGEST_SCAN_SECONDS)
        if time.monotonic() - self._scanned_at >= pause:
            self._scan()

    def take(self, budget: int) -> Taken | None:
        chunk = None
        while self._queue and chunk is None:
            chunk = self._read(self._queue[0], budget)
        return self._tracker.taken(chunk)

    def exhausted(self) -> bool:
        return False

    def unread_bytes(self) -> int:
        return self._unread

    def notes(self) -> list[str]:
        return self._notes

    def faults(self) -> list[str]:
        return list(self._tracker.damaged.values())

    def close(self) -> None:
        self._watch.close()
        for generation in list(self._readers):
            self._release(generation)

    def _scan(self) -> None:
        started, self._heard = time.process_time(), False
        self._twins: dict[object, list[Found]] | None = None
        found = self._tracker.scan(self._may_begin, self._checked, self._readers)
        earlier, self._files = (
            self._files,
            {str(it.generation): it for it in found.files if it.position.first},
        )
        self._checked = {generation: stamp(file.stat) for generation, file in self._files.items()}
        self._hold_open(found, earlier)
        self._caught_up = {key: it for key, it in self._caught_up.items() if key in self._files}
        unread = [
            (generation not in self._departed, file.stat.st_mtime_ns, generation)
            for generation, file in self._files.items()
            if generation in self._departed
            or not (file.finished or self._caught_up.get(generation) == stamp(file.stat))
        ]
        self._heard |= any(not self._options.is_old_enough(self._files[key]) for *_, key in unread)
        self._queue = deque(
            key for *_, key in sorted(unread) if self._options.is_old_enough(self._files[key])
        )
        self._unread = self._tracker.unread_bytes(found.files)
        self._notes = self._tracker.losses()
        base, root = self._selection.base, self._selection.root
        nearest = next(folder for folder in (root, *root.parents) if folder.is_dir())
        self._watch.watch(
            [nearest, *(base / it for it in {os.path.dirname(file.name) for file in found.files})]
        )
        self._scanned_at, self._scan_cost = time.monotonic(), time.process_time() - started

    def _hold_open(self, found: Survey, earlier: dict[str, Found]) -> None:
        self._departed = {key for key in self._readers if key in found.gone and not found.gone[key].truncated}
        newest = nlargest(
            OPEN_FILES - len(self._departed), self._files, lambda it: self._files[it].stat.st_mtime
        )
        keep = {*newest, *self._departed, *list(self._queue)[:1]}
        for generation, reader in list(self._readers.items()):
            file = self._files.get(generation)
            if generation in self._departed:
                self._files[generation] = Found(
                    earlier[generation].name, reader.content.stat(), reader.position
                )
            elif generation not in keep or file is None or file.stat.st_ino != reader.position.inode:
                self._release(generation)
        for generation in newest:
            self._reader(generation)

    def _may_begin(self, file: Found, head: bytes, others: Survey) -> bool:
        """Wait for a whole first line. Wait too while the file looks like a copy that is being made."""
        if b"\n" not in head and len(head) < WINDOW and is_fresh(file):
            return False
        if self._twins is None:
            self._twins = {}
            for other in others.files:
                self._twins.setdefault(other.position.first or self._first_line(other), []).append(other)
        twins = self._twins.setdefault(first_line(head), [])
        if self._lookalikes.must_wait(file, head, twins):
            self._heard = True
            return False
        twins.append(file)
        return True

    def _first_line(self, file: Found) -> tuple[int, int] | None:
        """Of a file that another replica has yet to begin. This one's own are noted as they are begun."""
        if self._tracker.owns_file(file):
            return None
        with peek(self._selection, file.name, file.stat.st_ino) as content:
            return first_line(content.read(0, WINDOW)) if content else None

    def _reader(self, generation: str) -> RecordReader | None:
        if generation not in self._readers and (reader := self._tracker.open(self._files[generation])):
            self._readers[generation] = reader
        return self._readers.get(generation)

    def _release(self, generation: str) -> None:
        self._readers.pop(generation).content.file.close()
        self._departed.discard(generation)

    def _read(self, generation: str, budget: int) -> Chunk | None:
        """Goes as far as the file had grown at the last scan, so that none can starve the others."""
        reader, file = self._reader(generation), self._files[generation]
        departed = generation in self._departed
        try:
            if reader is None:
                raise Rewritten
            stat = reader.content.stat()
            over = departed and quiet_for(stat) >= GRACE_SECONDS  # a rename or an unlink counts as a change
            settled = time.time() - stat.st_mtime >= self._options.record_timeout
            chunk = self._tracker.read(reader, budget, over or reader.content.compressed, settled)
        except Rewritten:
            self._checked.pop(generation, None)
            chunk, over = None, True
        else:
            if not chunk and (settled or not self._options.start_pattern):
                self._caught_up[generation] = stamp(stat)
            elif not chunk:
                self._heard = True  # come back for the last record
            if chunk and (over or reader.content.compressed or reader.position.offset < file.stat.st_size):
                return chunk
        self._queue.popleft()
        self._heard |= over or departed
        if reader and (over or reader.content.fault or (len(self._readers) > OPEN_FILES and not departed)):
            self._release(generation)
        return chunk
