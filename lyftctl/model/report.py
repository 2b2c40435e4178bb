"""All that a report shows of one deployment."""

from msgspec import Struct

from lyftctl.model.journal import Operation
from lyftctl.model.manifest import Manifest
from lyftctl.model.results import Audit, Check


class Report(Struct, frozen=True):
    name: str
    run_id: str
    phase: str
    made: str
    manifest: Manifest
    counts: dict[str, dict[str, int]] | None
    """Each step's counters. None if destroy could not keep them."""
    checks: list[Check]
    journal: list[Operation]
    audit: Audit
