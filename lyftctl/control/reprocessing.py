"""The input that a change would leave unread, or read a second time. It goes file by file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from lyftctl.control.backlogs import backlog_of, unseen_inputs
from lyftctl.engine.storage.checkpoints import DEPLOYMENT
from lyftctl.engine.storage.endpoints import Backlog, Site
from lyftctl.model.consents import ALLOW_REPROCESS
from lyftctl.model.ledger import READ
from lyftctl.model.manifest import Manifest, StepSpec
from lyftctl.model.plan import Consent, Deployment
from lyftctl.model.text import size, some


class Reprocessing:
    def __init__(
        self,
        site: Site,
        record: Deployment,
        after: Manifest,
        moves: Mapping[str, str],
        backlogs: Mapping[str, Backlog],
    ) -> None:
        """The site's progress is under the steps' new names. So is everything here."""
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
            if name in self._backlogs and any(self._backlogs[name].unread.values()):
                yield from self._read_again(name)

    def _input_changes(self, name: str) -> bool:
        before, after = (steps[name].input if name in steps else None for steps in (self._old, self._new))
        return before != after

    def _skipped(self, old: StepSpec) -> Iterator[Consent]:
        left = {
            file: count
            for file, count in backlog_of(self._site, old).unread.items()
            if count and not any(file in it.unread and not it.passed_over for it in self._backlogs.values())
        }
        if amount := sum(left.values()):
            message = f"step {old.name} would skip {size(amount)} of unread input in {some(left, 3)}"
            hint = f"To read it first, run `lyftctl start {self._name}` before this change."
            yield Consent(ALLOW_REPROCESS, old.name, amount, message, hint, skips=True)

    def _read_again(self, name: str) -> Iterator[Consent]:
        unread, progress = self._backlogs[name].unread, self._site.progress
        for other in self._earlier_readers(name):
            its_progress = replace(progress, saved={name: progress.saved[other]})
            resumed = backlog_of(replace(self._site, progress=its_progress), self._new[name]).unread
            if again := sum(max(0, count - resumed.get(file, count)) for file, count in unread.items()):
                message = f"step {name} would re-read {size(again)} that step {other} has already read"
                yield Consent(ALLOW_REPROCESS, name, again, message, self._how_not_to(other))

    def _earlier_readers(self, name: str) -> Iterator[str]:
        """One that carries on as it was matters only where the two meet: else each has a use of its own."""
        progress = self._site.progress
        meeting = self._after.feeding(self._after.fed_by({name}) | {name})
        for other in sorted(progress.saved.keys() - {name, DEPLOYMENT} - self._unseen):
            carries_on = other in self._backlogs and other not in self._changed
            if progress.counts.get(other, {}).get(READ) and (other in meeting or not carries_on):
                yield other

    def _how_not_to(self, other: str) -> str:
        if other in self._new:
            return "Leave those files out of its input."
        if other in self._old:
            return f"If the step was renamed, give it `moved-from: {other}` to keep its progress."
        return f"To go on where that left off, call the step {other} again."
