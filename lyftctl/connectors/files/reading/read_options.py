"""The options of a `files` input, as its readers need them."""

import time
from dataclasses import dataclass

from lyftctl.connectors.files.reading.listing import Found
from lyftctl.sdk.line_format import LineFormat
from lyftctl.sdk.progress import Progress

STARTED = "started"


@dataclass(frozen=True)
class ReadOptions:
    lines: LineFormat
    start_at_end: bool
    min_age: float
    record_timeout: float
    followed: bool
    is_sample: bool = False
    """The positions will be thrown away, so the files need not be synced."""

    def is_old_enough(self, file: Found) -> bool:
        return not self.min_age or time.time() - file.stat.st_mtime >= self.min_age

    def skips_existing(self, progress: Progress, step: str) -> bool:
        return self.start_at_end and not progress.mark(step, STARTED, bool)
