"""Canned replies in place of calls, so that a rehearsal reaches nothing outside."""

from lyftctl.model.errors import EventError
from lyftctl.model.ledger import Event
from lyftctl.model.rehearsal import CannedReply
from lyftctl.sdk.batch import Outcome, Transform, each
from lyftctl.sdk.lua import expressions

NO_REPLY = "no canned reply fits this event, and no real call was made"


def stand_in(replies: list[CannedReply]) -> Transform:
    tests = [(expressions.predicate(it.when or "true", {}), it) for it in replies]

    def answer(event: Event) -> Outcome:
        for fits, canned in tests:
            if fits(event):
                if canned.error is not None:
                    raise EventError(canned.error)
                return canned.reply
        raise EventError(NO_REPLY)

    return each(answer)
