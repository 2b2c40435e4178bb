"""The options of a `files` input, as its readers need them."""

import time
from dataclasses import dataclass
from typing import Literal

from lyftctl.connectors.files.reading.listing import Found
from lyftctl.sdk.progress import Progress

STARTED = "started"


@dataclass(frozen=True)
class ReadOptions:
    form: Literal["json", "text"]
    encoding: str | None
    max_line_bytes: int
    start_at_end: bool
    min_age: float
    path_field: str | None
    start_pattern: str | None
    record_timeout: float
    followed: bool
    is_sample: bool = False
    """Its positions are thrown away."""

    def is_old_enough(self, file: Found) -> bool:
        return not self.min_age or time.time() - file.stat.st_mtime >= self.min_age

    def skips_existing(self, progress: Progress, step: str) -> bool:
        return self.start_at_end and not progress.mark(step, STARTED, bool)
