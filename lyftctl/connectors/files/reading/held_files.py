"""The descriptors that one input holds, and what it has made durable through them."""

from collections.abc import Collection

from lyftctl.connectors.files.content import FileContent
from lyftctl.connectors.files.reading import open_files
from lyftctl.connectors.files.reading.listing import Found
from lyftctl.connectors.files.reading.open_files import InputFile
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.system.disk import sync_inputs

SYNCED_AT_ONCE = 32
"""How many files that are not held are opened at a time in order to sync them."""


class HeldFiles:
    def __init__(self, syncs: bool) -> None:
        self.handles: dict[str, InputFile] = {}
        """The open files, by generation."""
        self._syncs = syncs
        self._synced: dict[str, tuple[int, int]] = {}
        """By generation, an inode and how many of its bytes are durable."""

    def hold(self, wanted: list[Found], files: Collection[Found]) -> None:
        """Hold the wanted files open, and release the rest. Past the descriptor limit, the quietest go."""
        self.handles = {it.generation: it.handle for it in wanted if it.handle}
        self._synced = {it.generation: known for it in files if (known := self._synced.get(it.generation))}
        for file in files:
            file.handle = self.handles.get(file.generation)
        most = max(0, open_files.room() + len(self.handles))
        if len(wanted) > most:
            wanted.sort(key=lambda it: (not it.departed, it.finished, -it.stat.st_mtime_ns))
            for file in wanted[most:]:
                self.release(file)
        for file in wanted[:most]:
            if not file.handle and open_files.room() > 0 and file.open(keep=True) and file.handle:
                self.handles[file.generation] = open_files.hold(file.handle)

    def release(self, file: Found) -> None:
        self.handles.pop(file.generation, None)
        file.handle = None

    def sync(self, files: list[Found]) -> None:
        """Make the files durable now, as far as they were last seen."""
        if not self._syncs:
            return
        sync_inputs([it.handle for it in files if it.handle and it.stat.st_nlink])
        unheld = [it for it in files if not (it.handle or it.fault or it.departed)]
        for start in range(0, len(unheld), SYNCED_AT_ONCE):
            opened = (it.open() for it in unheld[start : start + SYNCED_AT_ONCE])
            sync_inputs([it.file for it in opened if it])
        self._synced |= {it.generation: (it.stat.st_ino, it.stat.st_size) for it in files if not it.waits}

    def rest_on(self, file: Found, content: FileContent, offset: int, changes: Commit) -> None:
        """Have the file durable up to this offset before the changes are committed."""
        inode, durable = self._synced.get(file.generation, (0, 0))
        needed = file.stat.st_size if content.compressed else offset
        if not (self._syncs and file.stat.st_nlink) or (inode == file.stat.st_ino and needed <= durable):
            return
        if file.handle:
            changes.inputs.add(file.handle)
        else:
            sync_inputs([content.file])
