"""A `files` input in the test's own process, so that a test decides exactly when it looks."""

import time

from lyftctl.codecs.decoding import decode
from lyftctl.connectors.files.reading.input import Files
from lyftctl.connectors.files.reading.listing import CLOCK_STEP_NS
from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.engine.checkpoints.run_store import FolderRunStore
from lyftctl.model.manifest import JobSpec
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext


class Tail:
    def __init__(self, root, pattern, **options):
        self.root, self.checkpoints = root, Checkpoints.in_memory()
        self.input, self.source = Files.model_validate({"path": pattern, "follow": True, **options}), None
        self.restart()

    def stop(self):
        if self.source:
            self.source.close()
        self.source = None

    def restart(self):
        self.stop()
        run = FolderRunStore(self.root / "state/runs/r", "r")
        progress, job = self.checkpoints.read(), JobSpec("j", [])
        context = JobContext(self.root, run, progress, job, self.checkpoints, lambda *_: None)
        self.source = self.input.open(context, "read")

    def look(self):
        """As a job does that can take no input."""
        time.sleep(CLOCK_STEP_NS / 1e9)  # until then, a file that is not found may just be on the move
        self.source._scan()
        self.source.held_up("an outage")

    def take(self, budget=1 << 16):
        """Commits a chunk and gives its lines, or None if there is nothing to take."""
        if (taken := self.source.take(budget)) is None:
            return None
        batch, failures = decode(taken.chunk, "r") if taken.chunk else (None, [])
        commit = Commit(dead=failures)
        commit.absorb(taken.changes)
        self.checkpoints.commit(commit)
        self.source.committed(commit)
        return [event.get("_raw", event) for event in batch.events] if batch else []

    def read(self):
        """The lines that are new."""
        lines = []
        for _ in range(3 if self.input.follow else 1):
            self.look() if self.input.follow else self.restart()
            while (more := self.take()) is not None:
                lines += more
        return lines

    def dead_letters(self):
        return [letter.record for letter in self.checkpoints.dead_letters()]
