"""Commands that make a plan, and carry one out."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer

from lyftctl.cli import options
from lyftctl.cli.session import ExitCode, Session, default_state
from lyftctl.model import consents
from lyftctl.views.lines import paragraphs

if TYPE_CHECKING:
    from lyftctl.model.plan import Plan
    from lyftctl.model.results import Outcome

DEFAULT_SAMPLE = 1000


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) <= 100:
            return percent
    raise typer.BadParameter("expected a number from 0 to 100")


def plan(
    ctx: typer.Context,
    path: options.WorkflowPath = Path(),
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the plan, for apply.")] = None,
    destroy: Annotated[bool, typer.Option("--destroy", help="Plan to remove these deployments.")] = False,
    detailed_exitcode: Annotated[
        bool, typer.Option("--detailed-exitcode", help="Exit 2 if there are changes.")
    ] = False,
    deployment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Plan a deployment made by `deployment create`.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show what the change does to up to N real input events."),
    ] = None,
    show_events: Annotated[
        bool, typer.Option("--show-events", help="Show more sampled events, also in Markdown and JSON.")
    ] = False,
    max_impact: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", parser=_percent, help="Exit 3 if more of the sample is affected."),
    ] = None,
    form: Annotated[
        Literal["text", "markdown"], typer.Option("--format", help="Markdown suits a pull-request comment.")
    ] = "text",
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
    flags = consents.given(allow_reprocess=allow_reprocess, discard_undelivered=discard_undelivered)
    if form == "markdown" and session.output.json:
        ctx.fail("Give only one of --json and --format markdown.")
    if deployment is None:
        inputs = options.inputs(prefix, var_file, var)
        made = planning.plan(session.state, path, inputs, destroy=destroy, prune=prune, allowed=flags)
    else:
        from lyftctl.control.lifecycle.versions import plan_deployment

        source = ctx.get_parameter_source("path")
        given: dict[str, object] = {"PATH": source and source.name != "DEFAULT", "--var": var}
        given |= {
            "--prefix": prefix is not None,
            "--var-file": var_file,
            "--prune": prune,
            "--destroy": destroy,
        }
        if refused := ", ".join(flag for flag, value in given.items() if value):
            ctx.fail(f"{refused} cannot be given with --deployment.")
        made = plan_deployment(session.state, deployment, allowed=flags)
    document: dict[str, Any] = {**view.document(made), "saved": str(out) if out else None}
    lines, impact_lines, breaches = list(view.review(made, flags)), [], []
    if sample or show_events or max_impact is not None:
        from lyftctl.control.lifecycle import impact
        from lyftctl.views import impact as impact_view

        # A terminal is the user's own. Markdown and JSON get posted and archived.
        examples = impact_view.most_examples(show_events, private=form == "text" and not session.output.json)
        impacts = impact.measure(session.state, made, sample or DEFAULT_SAMPLE, examples)
        breaches = [] if max_impact is None else impact.breaches(impacts, max_impact)
        document |= impact_view.document(impacts, breaches)
        impact_lines = list(impact_view.report(impacts, breaches))
    if out:
        plan_file.save(made, out)
    code = ExitCode.CHANGES if detailed_exitcode and made.has_changes else ExitCode.DONE
    if form == "markdown":
        from lyftctl.views import markdown

        session.output.exact(markdown.comment(made, flags, lines, impact_lines, too_much=bool(breaches)))
        raise typer.Exit(ExitCode.CHECK_FAILED if breaches else code)
    lines = list(paragraphs([lines, impact_lines]))
    if out:
        lines += view.saved(_apply_command(session, out))
    session.finish(document, lines, ok=not breaches, code=code)


def show(
    ctx: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A saved plan. Default: the last one applied.")
    ] = None,
) -> None:
    """Show a saved plan, or the last one applied."""
    from lyftctl.control.lifecycle import plan as planning
    from lyftctl.model.errors import LyftError
    from lyftctl.views import plan as view

    if file and (file.is_dir() or file.name.endswith(".lyft.yaml")):
        hint = f"To see what would change, run `{shlex.join(['lyftctl', 'plan', str(file)])}`."
        raise LyftError(f"{file} is not a saved plan", hint)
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
    flags = consents.given(allow_reprocess=allow_reprocess, discard_undelivered=discard_undelivered)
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
    flags = consents.given(discard_undelivered=discard_undelivered)
    made = planning.plan_destroy(
        session.state, name, prefix=prefix, everything=everything, if_exists=if_exists, allowed=flags
    )
    session.output.say(view.review(made, flags))
    carry_out(session, made, flags, None if auto_approve else "Destroy all of this? It cannot be undone.")


def _apply_command(session: Session, file: Path) -> str:
    state = [] if session.state == default_state() else ["--state", str(session.state)]
    return shlex.join(["lyftctl", "apply", *state, str(file)])


def carry_out(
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
