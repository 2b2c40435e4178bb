"""Commands that carry out a plan."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from lyftctl.cli import options
from lyftctl.cli.planning import plan_of_deployment
from lyftctl.cli.session import Session
from lyftctl.model import consents

if TYPE_CHECKING:
    from lyftctl.model.plan import Plan
    from lyftctl.model.results import Outcome


def apply(
    ctx: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="PATH|PLAN", help="A workflow file, a folder of them or a saved plan.")
    ] = Path(),
    deployment: options.Deployment = None,
    auto_approve: options.AutoApprove = False,
    detach: Annotated[bool, typer.Option("--detach", help="Start the jobs, and do not wait.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=options.seconds,
            help="Fail after this long, such as 30s or 5m. The jobs stay up.",
        ),
    ] = None,
    prefix: options.Prefix = None,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
    prune: options.Prune = False,
    allow_reprocess: options.AllowReprocess = False,
    discard_undelivered: options.DiscardUndelivered = False,
    accept_missing: options.AcceptMissing = False,
    purge: options.Purge = False,
) -> None:
    """Make the changes, run the jobs and verify the result.

    A saved plan is its own approval, and is refused if it is stale.
    """
    from lyftctl.control.planning import plan as planning
    from lyftctl.control.planning import plan_file
    from lyftctl.model.errors import LyftError
    from lyftctl.views import plan as view

    session = Session.of(ctx)
    flags = consents.given(
        allow_reprocess=allow_reprocess,
        discard_undelivered=discard_undelivered,
        accept_missing=accept_missing,
        purge=purge,
    )
    saved = deployment is None and plan_file.is_plan(path)
    if deployment is not None:
        made = plan_of_deployment(ctx, deployment, flags)
    elif saved:
        if refused := options.given(ctx, "prefix", "var", "var_file", "prune"):
            raise LyftError(f"{refused} cannot change a saved plan", plan_file.AGAIN)
        made = plan_file.read(path)
        if not session.state_chosen:
            plan_file.require_its_state(made, session.state)
    else:
        inputs = options.inputs(prefix, var_file, var)
        made = planning.plan(session.store(), path, inputs, prune=prune, allowed=flags)
    if purge and not (prune or any(part.fates for part in made.deployments)):
        ctx.fail("--purge needs --prune, or a plan that destroys.")
    session.output.say((view.recap if saved else view.review)(made, flags))
    question = None if saved or auto_approve else "Apply these changes?"
    carry_out(session, made, flags, question, detach=detach, timeout=timeout)


def destroy(
    ctx: typer.Context,
    name: options.NameOrOnly = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Destroy the deployments made with this prefix.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Destroy every deployment.")] = False,
    if_exists: Annotated[
        bool, typer.Option("--if-exists", help="Succeed if there is no such deployment.")
    ] = False,
    auto_approve: options.AutoApprove = False,
    discard_undelivered: options.DiscardUndelivered = False,
    accept_missing: options.AcceptMissing = False,
    purge: options.Purge = False,
    strict: options.StrictAudit = False,
) -> None:
    """Remove what a deployment made, then audit.

    An output that was changed, or that cannot be made again, is held back.
    """
    from lyftctl.control.planning import plan as planning
    from lyftctl.views import plan as view

    if (name is not None) + (prefix is not None) + everything > 1:
        ctx.fail("Give only one of NAME, --prefix and --all.")
    # An unset shell variable must not widen what is destroyed.
    if "" in (name, prefix):
        ctx.fail("NAME and --prefix cannot be empty. To destroy every deployment, use --all.")
    session = Session.of(ctx)
    flags = consents.given(
        discard_undelivered=discard_undelivered, accept_missing=accept_missing, purge=purge
    )
    made = planning.plan_destroy(
        session.store(), name, prefix=prefix, everything=everything, if_exists=if_exists, allowed=flags
    )
    session.output.say(view.review(made, flags))
    carry_out(session, made, flags, None if auto_approve else "Destroy all of this?", strict=strict)


def carry_out(
    session: Session,
    made: "Plan",
    flags: list[str],
    question: str | None,
    *,
    detach: bool = False,
    timeout: float | None = None,
    strict: bool = False,
) -> NoReturn:
    from lyftctl.control.applying import apply as applying
    from lyftctl.views import evidence
    from lyftctl.views import plan as view

    outcomes = []
    if made.deployments:
        # Nobody should be asked to approve what would then be refused.
        applying.check(session.store(), made, flags)
        if question and made.has_changes:
            session.approve(question)
        outcomes = _run(session, made, flags, detach, timeout, strict)
    document = {**view.document(made), "outcomes": outcomes}
    session.finish(document, evidence.outcomes(outcomes), ok=all(outcome.ok for outcome in outcomes))


def _run(
    session: Session, made: "Plan", flags: list[str], detach: bool, timeout: float | None, strict: bool
) -> "list[Outcome]":
    from lyftctl.control.applying import apply as applying
    from lyftctl.model.errors import LyftError
    from lyftctl.views.progress import ProgressDisplay

    try:
        with ProgressDisplay(session.output) as notify:
            return applying.apply(
                session.store(),
                made,
                flags=flags,
                detach=detach,
                timeout=timeout,
                strict=strict,
                notify=notify,
            ).outcomes
    except KeyboardInterrupt:
        hint = "Jobs may still be up: see `lyftctl status`. The next apply or destroy finishes the work."
        raise LyftError("interrupted", hint) from None
