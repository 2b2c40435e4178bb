"""Sending dead letters through their steps again. The jobs do the work; this asks, waits and counts."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lyftctl.control import executors
from lyftctl.control.deployments import find, refuse_if_partly_destroyed, site_of
from lyftctl.control.executors import commit
from lyftctl.control.lifecycle.converge import converge, settle
from lyftctl.control.lifecycle.dead_letters import chosen
from lyftctl.control.lifecycle.jobs import start_jobs
from lyftctl.control.lifecycle.journal import Journal, Notify, journalled
from lyftctl.control.lifecycle.waiting import NEWS_SECONDS, Waiter
from lyftctl.control.resources import process
from lyftctl.control.statedb import State
from lyftctl.engine.storage.checkpoints import Commit, Progress
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.replay import REPLAY, Request
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import BOXED, QUEUED, Ledger, Origin, in_edge, in_outbox
from lyftctl.model.manifest import Manifest
from lyftctl.model.plan import Deployment
from lyftctl.model.results import LeftLetter, Replayed

COMMAND = "dead-letters replay"
POLL_SECONDS = 0.05

Lineage = tuple[str, str, int, str]
"""An input, a generation, a line and a child."""


@dataclass
class _Selection:
    newest: int = 0
    """The highest id there was. Any above it failed since."""
    by_step: dict[str, Request] = field(default_factory=dict)
    events: Counter[Lineage] = field(default_factory=Counter)
    left: list[LeftLetter] = field(default_factory=list)


def replay(
    folder: Path,
    name: str | None,
    step: str | None = None,
    ids: Sequence[int] = (),
    *,
    timeout: float | None = None,
    notify: Notify,
) -> Replayed:
    state = State(folder)
    name = find(state, name).name
    with state.lock(name, COMMAND):
        record = find(state, name)
        site = site_of(state, record)
        selection = _select(site, record, step, ids)
        if not selection.by_step:
            return Replayed(name, left=selection.left)
        _check_running(record)
        with journalled(state, name, COMMAND, "", notify) as journal:
            _Run(journal, settle(journal, record), timeout).serve(selection.by_step)
        again = _failed_again(site, selection)
        read = Ledger.of(site_of(state, record).progress.counts).read - Ledger.of(site.progress.counts).read
    return Replayed(name, selection.events.total() - again, again, selection.left, read)


def _check_running(record: Deployment) -> None:
    """A job cannot replay without also reading its input, which a pause forbids."""
    name = record.name
    refuse_if_partly_destroyed(record)
    if record.phase == "paused":
        hint = f"Run `lyftctl start {name}` first, and replay again."
        raise LyftError(f"{name} is paused, and a replay would set its jobs reading input", hint)


def _select(site: Site, record: Deployment, step: str | None, ids: Sequence[int]) -> _Selection:
    meant = {letter.id for letter in chosen(site, record, step, ids)}
    steps, selection = record.manifest.steps(), _Selection()
    if not meant:
        return selection
    request = Request(max(meant), frozenset(ids))
    with site.open_checkpoints() as checkpoints:
        for letter in checkpoints.dead_letters():
            selection.newest, owner = letter.id, record.moves.get(letter.record.step, letter.record.step)
            if letter.id not in meant:
                continue
            if owner not in steps:
                selection.left.append(LeftLetter(letter.id, owner, "the step is gone"))
            elif not letter.record.replayable:
                selection.left.append(LeftLetter(letter.id, owner, "the event was not kept whole"))
            else:
                selection.by_step[owner] = request
                selection.events[_lineage(letter.record.origin)] += 1
    return selection


def _lineage(origin: Origin) -> Lineage:
    return origin.input, origin.generation, origin.line, origin.child


def _failed_again(site: Site, selection: _Selection) -> int:
    """How many of the events are dead letters again, at any step, themselves or by what was made of them."""
    again: Counter[Lineage] = Counter()
    with site.open_checkpoints() as checkpoints:
        for letter in checkpoints.dead_letters(after=selection.newest):
            input, generation, line, child = _lineage(letter.record.origin)
            while child and (input, generation, line, child) not in selection.events:
                child = child.rpartition("/")[0]
            again[input, generation, line, child] += 1
    return (again & selection.events).total()


def _downstream(manifest: Manifest, first: Mapping[str, Request]) -> list[str]:
    """These steps and all that they feed, writers first."""
    fed = manifest.fed_by(first)
    return [name for name in manifest.steps() if name in first or name in fed]


class _Run:
    def __init__(self, journal: Journal, record: Deployment, timeout: float | None) -> None:
        self._journal, self._record = journal, record
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._waiter = Waiter(journal.state, record, journal.notify)
        self._job_of = {
            step.name: job for job in record.manifest.jobs if not job.replica for step in job.steps
        }
        self._site = site_of(journal.state, record)

    def serve(self, requests: Mapping[str, Request]) -> None:
        key = REPLAY + secrets.token_hex(8)
        for job in (self._job_of[step] for step in requests):
            if not executors.is_alive(self._site, job):
                executors.mark_stopped(
                    self._site, job
                )  # so it is due, also for the next start if we are cut off
        with self._journal.effect("record", "replay", f"for {', '.join(requests)}"):
            commit(self._site, Commit({(step, key): request for step, request in requests.items()}))
        converge(self._journal, self._record)
        for step in _downstream(self._record.manifest, requests):
            self._wait(step, partial(_is_served, step, key))
            for counter, waiting in ((QUEUED, in_edge), (BOXED, in_outbox)):
                # Only for what is there now: under steady input, these may never be empty.
                goal = self._progress().count(step, counter)
                self._wait(step, partial(_has_passed, step, counter, waiting, goal))
        if not any(job.endless for job in self._record.manifest.jobs):
            self._waiter.wait(self._journal, self._record, self._deadline)

    def _progress(self) -> Progress:
        return site_of(self._journal.state, self._record).progress

    def _wait(self, step: str, done: Callable[[Progress], bool]) -> None:
        job, told = self._job_of[step], time.monotonic()
        while True:
            status = executors.status(self._site, job)
            if done(self._progress()):
                return
            if status.state == "finished":  # just before the work reached it
                start_jobs(self._journal, self._record, [job.name])
            elif not process.is_active(status):
                self._waiter.revive(self._journal, self._record)
            if self._deadline is not None and time.monotonic() > self._deadline:
                hint = f"The replay goes on. Watch it with `lyftctl status {self._record.name}`."
                raise LyftError(f"timed out at step {step}: {status.cause or 'it is still at work'}", hint)
            if time.monotonic() - told > NEWS_SECONDS:
                news = self._waiter.tell(self._record)
                if self._deadline is None:
                    self._waiter.give_up_if_stuck(self._record, news, [job.name])
                told = time.monotonic()
            time.sleep(POLL_SECONDS)


def _is_served(step: str, key: str, progress: Progress) -> bool:
    return key not in progress.saved.get(step, {})


def _has_passed(
    step: str, counter: str, waiting: Callable[[Mapping[str, int]], int], goal: int, progress: Progress
) -> bool:
    return progress.count(step, counter) - waiting(progress.counts.get(step, {})) >= goal
