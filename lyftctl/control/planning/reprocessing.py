"""The input that a change would leave unread, or read a second time. It goes partition by partition."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import msgspec

from lyftctl.control.deployments.backlogs import backlog_of, backlogs_of, unseen_inputs
from lyftctl.model.consents import ALLOW_REPROCESS
from lyftctl.model.ledger import READ
from lyftctl.model.manifest import Manifest, StepSpec
from lyftctl.model.plan import Consent, Deployment
from lyftctl.model.text import amount_of, some
from lyftctl.sdk.progress import DEPLOYMENT
from lyftctl.sdk.site import Site
from lyftctl.sdk.source import Backlog


def allow_rereads(site: Site, manifest: Manifest) -> None:
    """Record a person's consent where jobs see it, since a job may start with no plan before it."""
    for backlog in backlogs_of(site, manifest).values():
        if backlog.reread:
            site.run.commit(backlog.reread.permit)


class Reprocessing:
    def __init__(
        self,
        site: Site,
        record: Deployment,
        after: Manifest,
        moves: Mapping[str, str],
        backlogs: Mapping[str, Backlog],
    ) -> None:
        """The site's progress and the backlogs must go by the names that steps have after `moves`."""
        self._site, self._name, self._after, self._backlogs = site, record.name, after, backlogs
        self._new, unseen = after.steps(), unseen_inputs(record.manifest.jobs)
        self._old: dict[str, StepSpec] = {}
        for name, step in record.manifest.steps().items():
            self._old[moves.get(name, name)] = msgspec.structs.replace(step, name=moves.get(name, name))
        self._unseen = {moves.get(name, name) for name in unseen} | unseen_inputs(after.jobs)
        self._changed = {name for name in self._old | self._new if self._input_changes(name)}

    def consents(self) -> Iterator[Consent]:
        for name in sorted(self._changed - self._unseen):
            if name in self._old:
                yield from self._skipped(self._old[name])
            if name in self._backlogs and self._backlogs[name].total:
                yield from self._read_again(name)
        for name, backlog in self._backlogs.items():
            if reread := backlog.reread:
                message = f"step {name} would read {amount_of(reread.amount, backlog.unit)} {reread.what}"
                yield Consent(ALLOW_REPROCESS, name, reread.amount, message, reread.hint)

    def _input_changes(self, name: str) -> bool:
        before, after = (steps[name].input if name in steps else None for steps in (self._old, self._new))
        return before != after

    def _files(self, backlog: Backlog) -> set[str]:
        return set(map(self._real, backlog.unread))

    def _real(self, file: str) -> str:
        """One spelling for a partition's name, since two inputs may reach a file by different paths."""
        return os.path.realpath(self._site.base / file)

    @cached_property
    def _still_read(self) -> set[str]:
        return {file for it in self._backlogs.values() if not it.passed_over for file in self._files(it)}

    def _skipped(self, old: StepSpec) -> Iterator[Consent]:
        backlog = backlog_of(self._site, old)
        unread = (backlog.unread | backlog.held_back).items()
        left = {file: count for file, count in unread if count and self._real(file) not in self._still_read}
        if amount := sum(left.values()):
            skipped = amount_of(amount, backlog.unit)
            message = f"step {old.name} would skip {skipped} of unread input in {some(left, 3)}"
            hint = f"To read it first, run `lyftctl start {self._name}` before this change."
            yield Consent(ALLOW_REPROCESS, old.name, amount, message, hint, skips=True)

    def _read_again(self, name: str) -> Iterator[Consent]:
        had = self._files(backlog_of(self._site, self._old[name])) if name in self._old else set()
        gained = {file: it for file, it in self._backlogs[name].unread.items() if self._real(file) not in had}
        progress = self._site.progress
        for other, its_own in self._earlier_readers(name) if any(gained.values()) else ():
            its_progress = replace(progress, saved={name: progress.saved[other]})
            resumed = backlog_of(replace(self._site, progress=its_progress), self._new[name]).unread
            taken = (file for file in gained if self._real(file) not in its_own)
            if again := sum(max(0, gained[file] - resumed.get(file, gained[file])) for file in taken):
                amount = amount_of(again, self._backlogs[name].unit)
                message = f"step {name} would re-read {amount} that step {other} has already read"
                yield Consent(ALLOW_REPROCESS, name, again, message, self._how_not_to(other))

    def _earlier_readers(self, name: str) -> Iterator[tuple[str, set[str]]]:
        """The other steps that have read input which this step might now read again.

        Each comes with the partitions that do not count: those that it goes on reading for outputs which
        this step's events never reach.
        """
        progress = self._site.progress
        meeting = self._after.feeding(self._after.fed_by({name}) | {name})
        for other in sorted(progress.saved.keys() - {name, DEPLOYMENT} - self._unseen):
            if not progress.counts.get(other, {}).get(READ):
                continue
            if other in meeting or other not in self._backlogs:
                yield other, set()
            elif other in self._changed:
                yield other, self._files(self._backlogs[other])

    def _how_not_to(self, other: str) -> str:
        if other in self._new:
            return "Leave those files out of its input."
        if other in self._old:
            return f"If the step was renamed, give it `moved-from: {other}` to keep its progress."
        return f"To go on where that left off, call the step {other} again."
