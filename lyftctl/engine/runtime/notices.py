"""What a job's log says of the things that hold it up, and of input that it cannot read."""

import re
import time
from collections.abc import Callable

SHORTEST_CALM, LONGEST_CALM = 1.0, 300.0
MOST_CAUSES = 5
MOST_FAULTS = 20
GOING_ON = "no longer blocked"


class Notices:
    """Says once that the job is blocked, and once that it goes on.

    A hold-up is over only after a spell of calm. One that comes back soon doubles the spell, so a cause
    that comes and goes soon counts as one long hold-up.
    """

    def __init__(self, log: Callable[[str, str], None], told: str | None = None) -> None:
        """`told` is a cause that the log already holds."""
        self._log, self._causes = log, {_kind(told)} if told else set()
        self._calm = SHORTEST_CALM
        self._blocked_at = time.monotonic() if told else float("-inf")
        self._faults: dict[str, float] = {}
        """When each fault was last seen."""

    def blocked_by(self, cause: str | None) -> None:
        calm = time.monotonic() - self._blocked_at
        if not cause:
            if calm >= self._calm:
                self.going_on()
            return
        if not self._causes:
            self._calm = min(2 * self._calm, LONGEST_CALM) if calm < LONGEST_CALM else SHORTEST_CALM
        if _kind(cause) not in self._causes and len(self._causes) < MOST_CAUSES:
            self._causes.add(_kind(cause))
            self._log("warning", f"blocked: {cause}")
        self._blocked_at = time.monotonic()

    def going_on(self) -> None:
        if self._causes:
            self._causes.clear()
            self._log("info", GOING_ON)

    def hand_over(self) -> None:
        """Forgets the hold-up in silence, since another process will say when the job goes on."""
        self._causes.clear()

    def faults(self, faults: list[str]) -> None:
        now = time.monotonic()
        recent = {fault: seen for fault, seen in self._faults.items() if now - seen < LONGEST_CALM}
        new = [fault for fault in faults if fault not in recent]
        self._faults = recent | dict.fromkeys(faults, now)
        for fault in new[:MOST_FAULTS]:
            self._log("error", fault)
        if len(new) > MOST_FAULTS:
            self._log("error", f"and {len(new) - MOST_FAULTS:,} more inputs cannot be read")


def _kind(cause: str) -> str:
    """The cause without its numbers, so that a changed count or time does not make it a new one."""
    return re.sub(r"\d[\d,.]*", "", cause)
