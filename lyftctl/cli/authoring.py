"""Commands for writing workflows. They need no state."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lyftctl.cli import options
from lyftctl.cli.session import Session


def init(
    ctx: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it is missing.")] = Path(),
) -> None:
    """Write a small workflow that runs as it is."""
    from lyftctl.control.authoring.scaffold import scaffold
    from lyftctl.views import workflows

    files = scaffold(folder)
    Session.of(ctx).finish({"files": list(map(str, files))}, workflows.created(folder, files))


def validate(
    ctx: typer.Context,
    path: options.WorkflowPath = Path(),
    prefix: options.Prefix = None,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
) -> None:
    """Report every error in the workflows."""
    from lyftctl.control.planning import plan
    from lyftctl.views import workflows

    found = plan.validate(path, options.inputs(prefix, var_file, var))
    Session.of(ctx).finish({"workflows": found}, workflows.validated(found))


def test(
    ctx: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A workflow, its *.test.yaml file, or a folder of them.")
    ] = Path(),
    var: options.Vars = None,
    var_file: options.VarFiles = None,
    live_calls: options.LiveCalls = False,
) -> None:
    """Run a workflow's test cases, with no side effects."""
    from lyftctl.control.authoring import testing
    from lyftctl.views import rehearsal

    results = testing.run_tests(path, options.inputs(None, var_file, var), live_calls)
    passed = not any(case.mismatches for case in results)
    Session.of(ctx).finish({"cases": results}, rehearsal.cases(results), ok=passed)


def trace(
    ctx: typer.Context,
    path: options.WorkflowPath = Path(),
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LINE", help="A line, as the input would read it; - reads stdin. May be repeated."
        ),
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="EXPR", help="Pick the first input event that this holds for.")
    ] = None,
    input_step: Annotated[
        str | None, typer.Option("--input", metavar="STEP", help="Start at this input.")
    ] = None,
    replies: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Canned `replies` for calls, as in a test case.")
    ] = None,
    live_calls: options.LiveCalls = False,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
) -> None:
    """Show what each action and dispatch does to an event. By default, the first of the inputs."""
    from lyftctl.control.authoring import tracing
    from lyftctl.control.workflow.cases import read_replies
    from lyftctl.views import rehearsal

    if event and where:
        ctx.fail("Give only one of --event and --where.")
    given = (sys.stdin.read().split("\n") if it == "-" else [it] for it in event or ())
    lines = [line.removesuffix("\r") for some in given for line in some if line.strip()]
    if event and not lines:
        ctx.fail("--event is empty.")
    session = Session.of(ctx)
    traces = tracing.trace(
        session.state,
        path,
        options.inputs(None, var_file, var),
        lines=lines,
        where=where,
        input_step=input_step,
        replies=read_replies(replies) if replies else None,
        live=live_calls,
    )
    session.finish({"traces": traces}, rehearsal.traces(traces))


def schema(ctx: typer.Context) -> None:
    """Print the JSON Schema of a workflow, for editors."""
    from lyftctl.control.workflow.json_schema import workflow_schema
    from lyftctl.views.lines import verbatim

    found = workflow_schema()
    Session.of(ctx).finish({"schema": found}, verbatim(json.dumps(found, indent=2)))
