"""The circuit between a driver and its service: when the next request may start, and whether alone."""

import math
import time


class Circuit:
    """While it is open, requests go one at a time, and each waits for the rest that `rest` has set."""

    def __init__(self, longest_pause: float = math.inf) -> None:
        self.tripped = False
        self._longest_pause = longest_pause
        self._paused_until = self._trial_at = 0.0

    @property
    def open(self) -> bool:
        return self.tripped

    @property
    def paused(self) -> bool:
        return self._paused_until > time.monotonic()

    @property
    def ready_at(self) -> float:
        return max(self._paused_until, self._trial_at if self.open else 0)

    def rest(self, seconds: float) -> None:
        """Sets the time of the next trial, for if the circuit is open or about to be."""
        self._trial_at = time.monotonic() + min(seconds, self._longest_pause)

    def pause(self, seconds: float) -> None:
        """Holds every request, as `Retry-After` asks. No answer cuts the pause short."""
        self._paused_until = max(self._paused_until, time.monotonic() + min(seconds, self._longest_pause))
