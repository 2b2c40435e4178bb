"""Commands that make a plan, and carry one out."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from lyftctl.cli import options
from lyftctl.cli.session import ExitCode, Session, default_state

if TYPE_CHECKING:
    from lyftctl.model.plan import Plan
    from lyftctl.model.results import Outcome


def plan(
    ctx: typer.Context,
    path: options.WorkflowPath = Path(),
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the plan, for apply.")] = None,
    destroy: Annotated[bool, typer.Option("--destroy", help="Plan to remove these deployments.")] = False,
    detailed_exitcode: Annotated[
        bool, typer.Option("--detailed-exitcode", help="Exit 2 if there are changes.")
    ] = False,
    prefix: options.Prefix = None,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
    prune: options.Prune = False,
    allow_reprocess: options.AllowReprocess = False,
    discard_undelivered: options.DiscardUndelivered = False,
) -> None:
    """Show what apply would change, and change nothing."""
    from lyftctl.control import plan_file
    from lyftctl.control.lifecycle import plan as planning
    from lyftctl.views import plan as view

    session = Session.of(ctx)
    flags = options.consents(allow_reprocess, discard_undelivered)
    inputs = options.inputs(prefix, var_file, var)
    made = planning.plan(session.state, path, inputs, destroy=destroy, prune=prune, allowed=flags)
    lines = list(view.review(made, flags))
    if out:
        plan_file.save(made, out)
        lines += view.saved(_apply_command(session, out))
    code = ExitCode.CHANGES if detailed_exitcode and made.has_changes else ExitCode.DONE
    session.finish({**view.document(made), "saved": str(out) if out else None}, lines, code=code)


def show(
    ctx: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A saved plan. Default: the last one applied.")
    ] = None,
) -> None:
    """Show a saved plan, or the last one applied."""
    from lyftctl.control.lifecycle import plan as planning
    from lyftctl.views import plan as view

    session = Session.of(ctx)
    found = planning.show(session.state, file)
    document = {**view.document(found.plan), "stale": found.stale, "warnings": found.warnings}
    session.finish(document, view.shown(found))


def apply(
    ctx: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="PATH|PLAN", help="A workflow file, a folder of them or a saved plan.")
    ] = Path(),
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
) -> None:
    """Make the changes, run the jobs and verify the result.

    A saved plan is its own approval, and is refused if it is stale.
    """
    from lyftctl.control import plan_file
    from lyftctl.control.lifecycle import plan as planning
    from lyftctl.views import plan as view

    session = Session.of(ctx)
    flags = options.consents(allow_reprocess, discard_undelivered)
    if saved := plan_file.is_plan(path):
        given = {"--prefix": prefix is not None, "--var": var, "--var-file": var_file, "--prune": prune}
        if refused := ", ".join(flag for flag, value in given.items() if value):
            ctx.fail(f"{refused} cannot change a saved plan. Make a new one with `lyftctl plan`.")
        made = plan_file.read(path)
    else:
        inputs = options.inputs(prefix, var_file, var)
        made = planning.plan(session.state, path, inputs, prune=prune, allowed=flags)
    session.output.say((view.recap if saved else view.review)(made, flags))
    question = None if saved or auto_approve else "Apply these changes?"
    _carry_out(session, made, flags, question, detach=detach, timeout=timeout)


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
) -> None:
    """Remove what a deployment made, then audit."""
    from lyftctl.control.lifecycle import plan as planning
    from lyftctl.views import plan as view

    if (name is not None) + (prefix is not None) + everything > 1:
        ctx.fail("Give only one of NAME, --prefix and --all.")
    # An unset shell variable must not widen what is destroyed.
    if "" in (name, prefix):
        ctx.fail("NAME and --prefix cannot be empty. To destroy every deployment, use --all.")
    session = Session.of(ctx)
    flags = options.consents(False, discard_undelivered)
    made = planning.plan_destroy(
        session.state, name, prefix=prefix, everything=everything, if_exists=if_exists, allowed=flags
    )
    session.output.say(view.review(made, flags))
    _carry_out(session, made, flags, None if auto_approve else "Destroy all of this? It cannot be undone.")


def _apply_command(session: Session, file: Path) -> str:
    state = [] if session.state == default_state() else ["--state", str(session.state)]
    return shlex.join(["lyftctl", "apply", *state, str(file)])


def _carry_out(
    session: Session,
    made: "Plan",
    flags: list[str],
    question: str | None,
    *,
    detach: bool = False,
    timeout: float | None = None,
) -> NoReturn:
    from lyftctl.control.lifecycle import apply as applying
    from lyftctl.views import evidence
    from lyftctl.views import plan as view

    outcomes = []
    if made.deployments:
        # Nobody should be asked to approve what would then be refused.
        applying.check(session.state, made, flags)
        if question and made.has_changes:
            session.approve(question)
        outcomes = _run(session, made, flags, detach, timeout)
    document = {**view.document(made), "outcomes": outcomes}
    session.finish(document, evidence.outcomes(outcomes), ok=all(outcome.ok for outcome in outcomes))


def _run(
    session: Session, made: "Plan", flags: list[str], detach: bool, timeout: float | None
) -> "list[Outcome]":
    from lyftctl.control.lifecycle import apply as applying
    from lyftctl.model.errors import LyftError
    from lyftctl.views.progress import Progress

    try:
        with Progress(session.output) as notify:
            return applying.apply(
                session.state, made, flags=flags, detach=detach, timeout=timeout, notify=notify
            ).outcomes
    except KeyboardInterrupt:
        hint = "Jobs may still be up: see `lyftctl status`. The next apply or destroy finishes the work."
        raise LyftError("interrupted", hint) from None
