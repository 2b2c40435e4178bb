"""A job's workers, as the committer sees them: tasks go in, and replies come out in any order."""

import os
import select
import signal
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from lyftctl.engine.runtime import children
from lyftctl.engine.runtime.worker import Pulse, Reply, Setup, Slot, Suspect, Task, Worker, read_pulse
from lyftctl.model.limits import MIB

MOST_WORKERS = 8
SLOTS_PER_WORKER = 4
SLOT_BYTES = 1024 * MIB
"""Address space only: a page takes memory once it is written."""
STALL_SECONDS = 5
MOST_UNEXPLAINED_CRASHES = 8
TIME_LIMITS = {
    -signal.SIGALRM: "ran past `timeout-ms`",
    -signal.SIGVTALRM: "Lua ran past its limit of CPU time; a pattern may backtrack without end",
}
"""How a worker ends itself when a script will not stop."""
FIRST_PRIVATE_DESCRIPTOR = 4
"""Below it are the standard streams and the job's lock."""


class WorkerCrashes(Exception):
    """Workers keep dying on one chunk, and no event is to blame."""


@dataclass
class Ticket:
    task: Task
    reply: Reply | None = None
    crashes: int = 0
    suspects: Counter[Suspect] = field(default_factory=Counter)


class _Process:
    def __init__(self, setup: Setup, log: Callable[[str, str], None]) -> None:
        self.slots = [Slot(SLOT_BYTES) for _ in range(SLOTS_PER_WORKER)]
        self.pulse = Slot(4096)
        self.tickets: deque[tuple[int, Ticket]] = deque()
        self.busy_since = 0.0
        self.channel, theirs = socket.socketpair()

        def serve() -> int:
            # An inherited descriptor would keep a deleted input, or a listening socket, alive.
            os.closerange(FIRST_PRIVATE_DESCRIPTOR, theirs.fileno())
            os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            return Worker(setup, self.pulse, log).serve(theirs.fileno(), self.slots)

        self.pid = children.fork(serve)
        theirs.close()

    def give(self, ticket: Ticket) -> None:
        if not self.tickets:
            self.busy_since = time.monotonic()
        index = min(set(range(SLOTS_PER_WORKER)) - {used for used, _ in self.tickets})
        self.slots[index].put(ticket.task)
        self.tickets.append((index, ticket))
        with suppress(ConnectionError):  # it has died, which the next read will show
            self.channel.send(bytes([index]))

    def end(self) -> int:
        os.kill(self.pid, signal.SIGKILL)
        self.channel.close()
        return children.wait(self.pid)


class Pool:
    """Workers start when there is work for them, so a quiet job has one at most."""

    def __init__(self, setup: Setup, log: Callable[[str, str], None]) -> None:
        self._setup, self._log = setup, log
        self._size = setup.job.workers or min(MOST_WORKERS, len(os.sched_getaffinity(0)))
        self._processes: list[_Process] = []
        self.capacity = self._size * SLOTS_PER_WORKER

    def submit(self, ticket: Ticket) -> None:
        """The caller keeps no more than `capacity` tickets out."""
        if len(self._processes) < self._size and all(process.tickets for process in self._processes):
            self._processes.append(_Process(self._setup, self._log))
        min(self._processes, key=lambda process: len(process.tickets)).give(ticket)

    def wait(self, seconds: float, also: Iterable[int] = ()) -> None:
        """Until a reply comes, a worker dies, or one of the other descriptors is readable."""
        poll, by_channel = select.poll(), {process.channel.fileno(): process for process in self._processes}
        for descriptor in (*by_channel, *also):
            poll.register(descriptor, select.POLLIN)
        for descriptor, _ in poll.poll(seconds * 1000):
            if descriptor in by_channel:
                self._receive(by_channel[descriptor])

    def obstacle(self, patience: float = STALL_SECONDS) -> str | None:
        for process in self._processes:
            if process.tickets:
                pulse = read_pulse(process.pulse)
                quiet = time.monotonic() - max(pulse.time, process.busy_since)
                if pulse.waiting:
                    return f"step {pulse.step}: {pulse.waiting}"
                if quiet > patience:
                    who = f"step {pulse.step}: {pulse.kind}" if pulse.step else f"worker {process.pid}"
                    return f"{who} has stalled, with no progress for {quiet:.0f}s"
        return None

    def close(self) -> None:
        while self._processes:
            self._processes.pop().end()

    def _receive(self, process: _Process) -> None:
        done = b""
        with suppress(ConnectionError):
            done = process.channel.recv(SLOTS_PER_WORKER)
        for _ in done:
            index, ticket = process.tickets.popleft()
            ticket.reply = process.slots[index].get(Reply).unpacked()
            self._setup.state.update(ticket.reply.result.state)
        if not done:
            self._replace(process)

    def _replace(self, process: _Process) -> None:
        self._processes.remove(process)
        code = process.end()
        if code not in TIME_LIMITS:
            self._log("warning", f"worker {process.pid} {children.ending(code)}")
        if process.tickets:
            _investigate(process.tickets[0][1], read_pulse(process.pulse), code)
        for _, ticket in process.tickets:
            self.submit(ticket)


def _investigate(ticket: Ticket, pulse: Pulse, code: int) -> None:
    """Once may be chance. After that go event by event, and blame one that kills a worker twice."""
    timed_out = code in TIME_LIMITS
    ticket.crashes += 1
    if pulse.step and pulse.row is not None and not pulse.waiting:
        suspect = (pulse.step, pulse.position, pulse.row)
        ticket.suspects[suspect] += 1
        if timed_out or ticket.suspects[suspect] > 1:
            reason = TIME_LIMITS.get(code, f"its worker {children.ending(code)}, twice")
            ticket.task.blamed.append((suspect, reason))
            ticket.crashes = 0
    if ticket.crashes >= MOST_UNEXPLAINED_CRASHES:
        raise WorkerCrashes(f"workers keep dying; the last {children.ending(code)}")
    ticket.task.careful |= not pulse.waiting and (timed_out or ticket.crashes > 1)
