"""The recount after writers have stopped: no more is lost than was approved."""

from collections import Counter
from collections.abc import Sequence

from lyftctl.control.lifecycle.jobs import start_jobs
from lyftctl.control.lifecycle.journal import Journal
from lyftctl.model.consents import DISCARD_UNDELIVERED
from lyftctl.model.errors import LyftError, Problem
from lyftctl.model.plan import Consent, Deployment


def back_out_if_unapproved(
    journal: Journal,
    record: Deployment,
    stopped: list[str],
    needed: list[Consent],
    planned: list[Consent],
    allowed: Sequence[str],
) -> None:
    approved: Counter[str] = Counter()
    for consent in planned:
        approved[consent.step] += consent.amount if consent.flag == DISCARD_UNDELIVERED else 0
    problems = []
    for consent in needed:
        if consent.flag not in allowed:
            hint = f"Nothing was changed. {consent.hint} Or allow it with {consent.flag}."
            problems.append(Problem(consent.message, hint=hint))
        elif consent.flag == DISCARD_UNDELIVERED and consent.amount > approved[consent.step]:
            message = f"{consent.message}, but the plan showed {approved[consent.step]:,}"
            hint = f"Nothing was changed. Run `lyftctl stop {record.name}`, then plan again."
            problems.append(Problem(message, hint=hint))
    if problems:
        start_jobs(journal, record, stopped)
        raise LyftError(problems)
