"""Takes a batch through a fixed number of slots, with retries, and keeps its order."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from lyftctl.actions.call.breaker import Breaker
from lyftctl.actions.call.policy import CircuitBreaker, Concurrency, Retry
from lyftctl.actions.call.reporter import Reporter
from lyftctl.actions.call.runner import Runner
from lyftctl.model import event_json
from lyftctl.model.errors import EventError, JobBlocked
from lyftctl.model.ledger import Event
from lyftctl.model.secrets import scrub
from lyftctl.model.text import plural
from lyftctl.sdk.batch import Failure, Outcome
from lyftctl.sdk.delivery.attempts import Refused, Retryable, Unavailable

HEARTBEAT_SECONDS = 1.0
TURNS_TO_SEND = 10
"""Of the event loop, for a request to get out on an open connection."""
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


class Slots:
    def __init__(
        self,
        new_runner: Callable[[], Runner],
        read: Callable[[bytes], Outcome],
        retry: Retry,
        concurrency: Concurrency,
        circuit: CircuitBreaker,
        reporter: Reporter,
    ) -> None:
        self._new_runner, self._read, self._reporter = new_runner, read, reporter
        self._retry, self._limits, self._circuit = retry, concurrency, circuit
        self._breaker = Breaker(circuit, retry.backoff)
        self._loop = asyncio.new_event_loop()  # one for good, so that connections outlast a batch
        self._idle: list[Runner] = []
        self._flying: dict[asyncio.Task[Outcome], Work] = {}
        self._fresh: deque[Work] = deque()
        self._resting: list[Work] = []
        self._spent: list[Work] = []
        """Out of attempts, but not to blame until it is clear that the service is up."""
        self._batch_start = 0
        self._collected_at = time.monotonic()

    def run(self, works: list[Work]) -> None:
        """Sets each one's outcome."""
        self._fresh.extend(works)
        self._batch_start = self._breaker.start()
        self._loop.run_until_complete(self._run())

    async def _run(self) -> None:
        while self._fresh or self._resting or self._flying:
            self._reporter.waiting(self._cause())
            if work := self._take():
                await self._start(work)
            else:
                await self._wait()
            for task in [task for task in self._flying if task.done()]:
                self._settle(self._flying.pop(task), task)
            self._judge_spent()
            self._collect_garbage()
        self._reporter.waiting(None)

    def _has_room(self) -> bool:
        return len(self._flying) < (1 if self._breaker.open else self._limits.max_in_flight)

    def _take(self) -> Work | None:
        now = time.monotonic()
        if not self._has_room() or now < self._breaker.ready_at:
            return None
        # Those that opened the circuit may be its cause, so a new event makes the better trial.
        if self._fresh and self._breaker.open and all(work.reason for work in self._resting):
            return self._fresh.popleft()
        next_due = min(self._resting, key=lambda work: work.due, default=None)
        if next_due and next_due.due <= now:
            self._resting.remove(next_due)
            return next_due
        begun = len(self._flying) + len(self._resting)
        if self._fresh and begun < self._limits.max_in_flight + self._limits.queue_depth:
            return self._fresh.popleft()
        return None

    async def _start(self, work: Work) -> None:
        work.last = self._breaker.start()
        work.first = work.first or work.last
        self._flying[asyncio.create_task(self._call(work))] = work
        # Calls that start together advance in lockstep, and each then waits for the CPU time of them all.
        for _ in range(TURNS_TO_SEND):
            await asyncio.sleep(0)

    async def _call(self, work: Work) -> Outcome:
        runner = self._idle.pop() if self._idle else self._new_runner()
        try:
            return self._read(await runner.call(event_json.encode(work.event), work.key, work.event))
        finally:
            self._idle.append(runner)

    async def _wait(self) -> None:
        """Until a call ends or another may start, but never so long that the step looks stalled."""
        seconds = HEARTBEAT_SECONDS
        if self._has_room():
            now, ready_at = time.monotonic(), self._breaker.ready_at
            times = [ready_at] if ready_at > now else [work.due for work in self._resting]
            seconds = min([seconds, *(it - now for it in times)])
        if self._flying:
            await asyncio.wait(self._flying, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds if self._resting or self._breaker.ready_at > time.monotonic() else 0)

    def _cause(self) -> str | None:
        cause = self._breaker.cause(may_skip=not self._fresh)
        if not (cause or self._flying) and self._resting:
            work = min(self._resting, key=lambda work: work.due)
            if work.backoff >= LONG_WAIT_SECONDS:
                return f"{work.reason}; waiting to try again"
        return cause

    def _settle(self, work: Work, task: asyncio.Task[Outcome]) -> None:
        try:
            work.outcome = task.result()
            self._reporter.count("answered")
        except EventError as error:
            self._fail(work, str(error))
        except JobBlocked as error:
            return self._hold(work, str(error))
        except Retryable as error:
            self._breaker.pause(error.retry_after or 0)
            if isinstance(error, Refused) and self._circuit.enabled:
                return self._hold(work, str(error))
            return self._count_failure(work, error)
        return self._breaker.answered(work.last)

    def _hold(self, work: Work, reason: str) -> None:
        self._breaker.refused(work.last, reason)
        work.reason = ""
        self._rest(work, 0)

    def _count_failure(self, work: Work, error: Retryable) -> None:
        work.reason, work.service_suspected = str(error), isinstance(error, Unavailable)
        self._breaker.failed(work.first, work.last, work.reason)
        work.failures += 1
        if not self._fresh and self._breaker.take_skip():
            self._fail(work, f"{work.reason} (skipped, since the circuit stayed open for `skip-after`)")
        elif self._breaker.open or work.failures < self._retry.max_attempts:
            self._rest(work, self._retry.backoff.delay(work.failures))
        else:
            self._spent.append(work)

    def _rest(self, work: Work, seconds: float) -> None:
        work.backoff, work.due = seconds, time.monotonic() + seconds
        self._resting.append(work)
        self._reporter.count("retried")

    def _judge_spent(self) -> None:
        nothing_else = not (self._fresh or self._resting or self._flying)
        if nothing_else and self._circuit.enabled and not all(map(self._looks_guilty, self._spent)):
            self._breaker.trip()
        spent, self._spent = self._spent, []
        for work in spent:
            if self._breaker.open:
                self._rest(work, 0)
            elif nothing_else or not self._circuit.enabled or self._breaker.vouches_for(work.last):
                self._fail(work, f"{work.reason} ({plural(work.failures, 'attempt')})")
            else:
                self._spent.append(work)
        if self._breaker.open:  # an outage uses up no one's attempts
            for work in self._resting:
                work.failures = 0

    def _looks_guilty(self, work: Work) -> bool:
        """For when no more calls are left that could show whether the service is up."""
        odd_one_out = len(self._spent) == 1 and self._breaker.vouches_for(self._batch_start)
        return odd_one_out or not work.service_suspected or self._breaker.vouches_for(work.first)

    def _fail(self, work: Work, reason: str) -> None:
        work.outcome = Failure(scrub(reason))
        self._reporter.count("failed")

    def _collect_garbage(self) -> None:
        """Errors can leave cycles. A worker collects only between chunks, and one may last an outage."""
        if time.monotonic() - self._collected_at > HEARTBEAT_SECONDS:
            gc.collect(1)
            self._collected_at = time.monotonic()
