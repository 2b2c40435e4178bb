"""Commands that run, pause and watch what was applied."""

import signal
from typing import Annotated

import typer

from lyftctl.cli import options
from lyftctl.cli.session import Session


def start(
    ctx: typer.Context,
    name: options.Name,
    foreground: Annotated[
        bool,
        typer.Option("--foreground", help="Stay until the jobs finish. Ctrl-C or SIGTERM stops them."),
    ] = False,
) -> None:
    """Run what was last applied, from the state alone."""
    from lyftctl.control.lifecycle import operate
    from lyftctl.views import status as view
    from lyftctl.views.progress import Progress

    session = Session.of(ctx)
    if foreground:
        # A service manager stops a service with SIGTERM.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
    with Progress(session.output) as notify:
        found = operate.start(session.state, name, foreground=foreground, notify=notify)
    session.finish({"deployments": [found]}, view.brief(found))


def stop(ctx: typer.Context, name: options.Name) -> None:
    """Pause a deployment's jobs. Their progress is kept."""
    from lyftctl.control.lifecycle import operate
    from lyftctl.views import status as view
    from lyftctl.views.progress import Progress

    session = Session.of(ctx)
    with Progress(session.output) as notify:
        found = operate.stop(session.state, name, notify)
    session.finish({"deployments": [found]}, view.brief(found))


def status(
    ctx: typer.Context,
    name: options.NameOrAll = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 3 unless all is healthy.")] = False,
) -> None:
    """Show the jobs and the ledger."""
    from lyftctl.control.lifecycle import observe
    from lyftctl.views import status as view

    session = Session.of(ctx)
    found = observe.status(session.state, name)
    ok = not check or all(deployment.healthy for deployment in found)
    session.finish({"deployments": found}, view.statuses(found), ok=ok)


def journal(ctx: typer.Context, name: options.NameOrAll = None) -> None:
    """Show what each apply and destroy did."""
    from lyftctl.control.lifecycle import observe
    from lyftctl.views import history

    session = Session.of(ctx)
    found = observe.journal(session.state, name)
    session.finish({"operations": found}, history.journal(found))


def logs(
    ctx: typer.Context,
    name: options.NameOrAll = None,
    job: Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job's log.")] = None,
    tail: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the last N entries.")] = None,
) -> None:
    """Show the jobs' logs."""
    from lyftctl.control.lifecycle import observe
    from lyftctl.views import history

    session = Session.of(ctx)
    found = observe.logs(session.state, name, job, tail)
    session.finish({"entries": found}, history.logs(found))
