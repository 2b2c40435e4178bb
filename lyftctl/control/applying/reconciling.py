"""Makes the state agree with its outputs, where a person has consented to that, and journals it."""

from lyftctl.control.applying.consent import Approval, back_out_if_unapproved
from lyftctl.control.applying.jobs import stop_jobs
from lyftctl.control.deployments import acceptance, discrepancies, restores
from lyftctl.control.deployments.journal import Journal
from lyftctl.control.deployments.records import site_of
from lyftctl.model.consents import ACCEPT_MISSING, ALLOW_REPROCESS
from lyftctl.model.plan import Deployment
from lyftctl.model.text import plural
from lyftctl.registry import resource_of
from lyftctl.sdk.progress import Commit


def take_over(journal: Journal, record: Deployment, approval: Approval) -> None:
    """If the state is older than its outputs, make it count what they hold."""
    needed = discrepancies.takeovers(discrepancies.survey(site_of(journal.state, record), record))
    if not needed:
        return
    back_out_if_unapproved(journal, record, [], needed, approval)
    stop_jobs(journal, record, record.manifest.jobs)
    site = site_of(journal.state, record)
    for found in discrepancies.survey(site, record):
        if found.beyond is not None:
            what = f"{plural(found.beyond, 'event')} in {found.thing.address} ({ALLOW_REPROCESS})"
            with journal.effect("take", "over", what):
                resource_of(site, found.thing).take_over(changes := Commit())
                site.run.commit(changes)


def accept_missing(journal: Journal, record: Deployment, approval: Approval) -> None:
    """Records that missing output is meant to be gone, if the flag says so.

    A flag that is given now covers whatever is missing. One saved in a plan covers what the plan showed.
    """
    if not approval.has(ACCEPT_MISSING):
        return
    site = site_of(journal.state, record)
    found, doubts = discrepancies.survey(site, record), discrepancies.doubts(site)
    needed = discrepancies.acceptances(found, site)
    if not needed:
        return
    back_out_if_unapproved(journal, record, [], needed, approval)
    lacking = [it.thing for it in found if it.missing]
    # A replica may yet commit a segment that is older than another's latest, and so looks put back.
    steps = {thing.step for thing in lacking}
    replicas = (job for job in record.manifest.jobs if job.replicas > 1)
    if stop_jobs(journal, record, [job for job in replicas if any(it.name in steps for it in job.steps)]):
        site = site_of(journal.state, record)
    what = [f"{plural(it.missing, 'event')} of {it.thing.address}" for it in found if it.missing]
    what += [f"input of step {step} ({name})" if step else f"input ({name})" for step, name in doubts]
    with journal.effect("accept", "missing", f"{', '.join(what)} ({ACCEPT_MISSING})"):
        for thing in lacking:
            acceptance.accept(site, thing)
        site.run.commit(Commit(restores.note(site, record.manifest).marks | dict.fromkeys(doubts)))
