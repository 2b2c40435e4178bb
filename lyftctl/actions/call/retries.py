"""The policy of `call`: each event is tried a few times, and is blamed only while the service is up."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from lyftctl.actions.call.breaker import Breaker
from lyftctl.actions.call.reporter import Reporter
from lyftctl.actions.call.retry_options import CircuitBreaker, Concurrency, Retry
from lyftctl.actions.call.runner import Runner
from lyftctl.model import event_json
from lyftctl.model.errors import EventError, JobBlocked
from lyftctl.model.ledger import Event
from lyftctl.model.secrets import scrub
from lyftctl.model.text import plural
from lyftctl.sdk.batch import Failure, Outcome
from lyftctl.sdk.delivery.attempts import Refused, Retryable, Unavailable
from lyftctl.sdk.delivery.driver import Fault, Policy

LONG_WAIT_SECONDS = 5.0
"""Status calls a job blocked when it has only a back-off of this length to sit through."""


@dataclass(eq=False, slots=True)
class Work:
    """One event, and how its attempts have gone."""

    event: Event
    key: str
    outcome: Outcome = None
    first: int = 0
    last: int = 0
    """The breaker's numbers for its first and latest calls."""
    failures: int = 0
    backoff: float = 0
    due: float = 0
    reason: str = ""
    """Why it last failed. Empty if that had nothing to do with the event."""
    service_suspected: bool = False


class Retries(Policy[Runner, Work, Outcome]):
    circuit: Breaker

    def __init__(
        self,
        read: Callable[[bytes], Outcome],
        retry: Retry,
        concurrency: Concurrency,
        breaking: CircuitBreaker,
        reporter: Reporter,
    ) -> None:
        self._read, self._reporter = read, reporter
        self._retry, self._limits, self._may_break = retry, concurrency, breaking.enabled
        self.circuit = Breaker(breaking, retry.backoff)
        self._fresh: deque[Work] = deque()
        self._resting: list[Work] = []
        self._spent: list[Work] = []
        """Events that are out of attempts, but are not to blame until it is clear that the service is up."""
        self._batch_start = 0

    def begin(self, works: list[Work]) -> None:
        """Takes a batch. Each work has its outcome once the driver has run."""
        self._fresh.extend(works)
        self._batch_start = self.circuit.start()

    def review(self, in_flight: int) -> bool:
        self._judge_spent(nothing_else=not (self._fresh or self._resting or in_flight))
        has_work = bool(self._fresh or self._resting or in_flight)
        self._reporter.waiting(self._cause(in_flight) if has_work else None)
        return has_work

    def take(self, in_flight: int) -> Work | None:
        if work := self._next(in_flight):
            work.last = self.circuit.start()
            work.first = work.first or work.last
        return work

    def next_due(self) -> float:
        return min((work.due for work in self._resting), default=math.inf)

    async def attempt(self, client: Runner, request: Work) -> Outcome:
        return self._read(await client.call(event_json.encode(request.event), request.key, request.event))

    def settle(self, request: Work, answer: Outcome | Fault) -> None:
        if isinstance(answer, JobBlocked) or (isinstance(answer, Refused) and self._may_break):
            return self._hold(request, str(answer))
        if isinstance(answer, Retryable):
            return self._count_failure(request, answer)
        if isinstance(answer, EventError):
            self._fail(request, str(answer))
        else:
            request.outcome = answer
            self._reporter.count("answered")
        return self.circuit.answered(request.last)

    def _next(self, in_flight: int) -> Work | None:
        # Those that opened the circuit may be its cause, so a new event makes the better trial.
        if self._fresh and self.circuit.open and all(work.reason for work in self._resting):
            return self._fresh.popleft()
        next_due = min(self._resting, key=lambda work: work.due, default=None)
        if next_due and next_due.due <= time.monotonic():
            self._resting.remove(next_due)
            return next_due
        begun = in_flight + len(self._resting)
        if self._fresh and begun < self._limits.max_in_flight + self._limits.queue_depth:
            return self._fresh.popleft()
        return None

    def _cause(self, in_flight: int) -> str | None:
        cause = self.circuit.cause(may_skip=not self._fresh)
        if not (cause or in_flight) and self._resting:
            work = min(self._resting, key=lambda work: work.due)
            if work.backoff >= LONG_WAIT_SECONDS:
                return f"{work.reason}; waiting to try again"
        return cause

    def _hold(self, work: Work, reason: str) -> None:
        self.circuit.refused(work.last, reason)
        work.reason = ""
        self._rest(work, 0)

    def _count_failure(self, work: Work, error: Retryable) -> None:
        work.reason, work.service_suspected = str(error), isinstance(error, Unavailable)
        self.circuit.failed(work.first, work.last, work.reason)
        work.failures += 1
        if not self._fresh and self.circuit.take_skip():
            self._fail(work, f"{work.reason} (skipped, since the circuit stayed open for `skip-after`)")
        elif self.circuit.open or work.failures < self._retry.max_attempts:
            self._rest(work, self._retry.backoff.delay(work.failures))
        else:
            self._spent.append(work)

    def _rest(self, work: Work, seconds: float) -> None:
        work.backoff, work.due = seconds, time.monotonic() + seconds
        self._resting.append(work)
        self._reporter.count("retried")

    def _judge_spent(self, nothing_else: bool) -> None:
        if nothing_else and self._may_break and not all(map(self._looks_guilty, self._spent)):
            self.circuit.trip()
        spent, self._spent = self._spent, []
        for work in spent:
            if self.circuit.open:
                self._rest(work, 0)
            elif nothing_else or not self._may_break or self.circuit.vouches_for(work.last):
                self._fail(work, f"{work.reason} ({plural(work.failures, 'attempt')})")
            else:
                self._spent.append(work)
        if self.circuit.open:  # an outage uses up no one's attempts
            for work in self._resting:
                work.failures = 0

    def _looks_guilty(self, work: Work) -> bool:
        """Judges an event when no more calls are left that could show whether the service is up."""
        odd_one_out = len(self._spent) == 1 and self.circuit.vouches_for(self._batch_start)
        return odd_one_out or not work.service_suspected or self.circuit.vouches_for(work.first)

    def _fail(self, work: Work, reason: str) -> None:
        work.outcome = Failure(scrub(reason))
        self._reporter.count("failed")
