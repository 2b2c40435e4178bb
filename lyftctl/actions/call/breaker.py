"""What the calls so far say of the service, and so whether another may start.

Calls end in any order, so they are numbered as they start, and an answer vouches only for the time
before its own call.
"""

import math
import time

from lyftctl.actions.call.retry_options import CircuitBreaker
from lyftctl.sdk.delivery.backoff import Backoff
from lyftctl.sdk.delivery.circuit import Circuit
from lyftctl.sdk.options import spell_duration


class Breaker(Circuit):
    def __init__(self, options: CircuitBreaker, backoff: Backoff) -> None:
        super().__init__()
        self._options, self._backoff = options, backoff
        self._started = self._answered = 0
        self._failing: set[int] = set()
        """The first calls of the events that have failed since the last answer."""
        self._held_at = 0
        """Calls go one at a time until one with a higher number is answered."""
        self._refusals = 0
        self._doubted_since = 0.0
        self._reason = ""

    @property
    def open(self) -> bool:
        return self._held_at > 0 or len(self._failing) >= self._options.failure_threshold

    def cause(self, may_skip: bool) -> str | None:
        if self.open:
            return f"{self._reason}; the circuit is open{self._skip_notice() if may_skip else ''}"
        return self._reason if self.paused else None

    def start(self) -> int:
        self._started += 1
        return self._started

    def vouches_for(self, number: int) -> bool:
        """Whether the service has answered a call that started after this one."""
        return self._answered > number

    def answered(self, number: int) -> None:
        self._answered = max(self._answered, number)
        self._failing = {first for first in self._failing if first > number}
        if number > self._held_at:
            self._held_at = self._refusals = 0

    def failed(self, first: int, number: int, reason: str) -> None:
        """An event counts once, by its first call: one bad event is no outage, however often it fails."""
        if self._refusals and number > self._held_at:  # it takes calls again
            self._held_at = self._refusals = 0
        self.rest(self._options.reset_timeout)
        self._reason = reason
        if self._options.enabled and not self.vouches_for(first):
            self._failing.add(first)

    def trip(self) -> None:
        self.rest(self._options.reset_timeout)
        self._held_at = self._started

    def refused(self, number: int, reason: str) -> None:
        if number > self._held_at:  # those that were in flight together back off as one
            self._refusals += 1
        self.rest(self._backoff.delay(max(self._refusals, 1)))
        self._held_at, self._reason, self._doubted_since = self._started, reason, time.monotonic()

    def take_skip(self) -> bool:
        """True once for each `skip-after` that the circuit stays open."""
        if not self.open or time.monotonic() - self._doubted_since < self._options.skip_after:
            return False
        self._doubted_since = time.monotonic()
        return True

    def _skip_notice(self) -> str:
        """It counts in whole minutes, so that the cause does not change with every look."""
        if self._refusals:
            return ""
        left = self._doubted_since + self._options.skip_after - time.monotonic()
        wait = spell_duration(min(60 * max(1, math.ceil(left / 60)), self._options.skip_after))
        return f"; an event goes to `errors` in about {wait} (`circuit-breaker.skip-after`)"

    def rest(self, seconds: float) -> None:
        if not self.open:
            self._doubted_since = time.monotonic()
        super().rest(seconds)
