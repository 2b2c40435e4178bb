"""Commands for drafts, versions and the deployments that are bound to them."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lyftctl.cli import changing, completion, options
from lyftctl.cli.session import Session
from lyftctl.model import consents

workflow_app = typer.Typer(help="Store drafts of workflows, and publish versions.", no_args_is_help=True)
deployment_app = typer.Typer(help="Bind deployments to published versions.", no_args_is_help=True)

Workflow = Annotated[
    str, typer.Argument(metavar="WORKFLOW", help="The workflow's name.", autocompletion=completion.workflows)
]


@workflow_app.command()
def upsert(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A workflow file.")],
    var: options.Vars = None,
    var_file: options.VarFiles = None,
) -> None:
    """Validate a workflow, and store it and its files as the draft."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    draft = versions.upsert(session.store(), file, options.inputs(None, var_file, var))
    session.finish({"draft": draft}, [view.changed("Stored", draft)])


@workflow_app.command()
def publish(ctx: typer.Context, workflow: Workflow) -> None:
    """Make an immutable version of the draft."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    before = [it.entry for it in versions.listed(session.store())]
    version = versions.publish(session.store(), workflow)
    new = version not in before
    session.finish({"published": version, "new": new}, [view.published(version, new=new)])


@workflow_app.command("list")
def list_(ctx: typer.Context) -> None:
    """Show the drafts and versions, and who uses them."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    found = versions.listed(session.store())
    session.finish({"workflows": found}, view.listing(found))


@workflow_app.command()
def show(
    ctx: typer.Context,
    workflow: Workflow,
    number: Annotated[
        int | None,
        typer.Option(
            "--version", metavar="N", parser=options.number, help="Default: the draft, else the newest."
        ),
    ] = None,
) -> None:
    """Show the text of a draft or a version."""
    from lyftctl.control.deployments.records import base_of
    from lyftctl.control.versions import commands as versions
    from lyftctl.model.plan import WorkflowSource
    from lyftctl.state.folder import State
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    found = versions.show(session.store(), workflow, number)
    source = WorkflowSource(found.entry.base, found.snapshot.file)
    file = os.path.relpath(base_of(State(session.state), source) / source.file)
    session.finish({"entry": found.entry, "snapshot": found.snapshot}, view.contents(found, file))


@workflow_app.command()
def remove(
    ctx: typer.Context,
    workflow: Workflow,
    number: Annotated[
        int | None,
        typer.Option(
            "--version", metavar="N", parser=options.number, help="Default: the draft and every version."
        ),
    ] = None,
) -> None:
    """Remove a draft and versions that no deployment uses."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    removed = versions.remove(session.store(), workflow, number)
    session.finish({"removed": removed}, [view.changed("Removed", it) for it in removed])


@deployment_app.command()
def create(
    ctx: typer.Context,
    workflow: Workflow,
    number: Annotated[
        int | None, typer.Option("--version", metavar="N", parser=options.number, help="Default: the newest.")
    ] = None,
    prefix: options.Prefix = None,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
) -> None:
    """Bind a new or existing deployment to a version. Starts nothing."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    binding = versions.create(session.store(), workflow, number, options.inputs(prefix, var_file, var))
    session.finish({"deployment": binding}, view.bound(binding))


def history(ctx: typer.Context, name: options.PastNameOrOnly = None) -> None:
    """Show the versions and variables that a deployment has run."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import versions as view

    session = Session.of(ctx)
    found = versions.history(session.store(), name)
    document = {"name": found.name, "bound_to": found.version, "history": found.history}
    session.finish(document, view.history(found))


def rollback(
    ctx: typer.Context,
    name: options.NameOrOnly = None,
    to: Annotated[
        int | None,
        typer.Option(
            metavar="N", parser=options.number, help="The version. Default: what ran before the last change."
        ),
    ] = None,
    auto_approve: options.AutoApprove = False,
    detach: Annotated[bool, typer.Option("--detach", help="Start the jobs, and do not wait.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION", parser=options.seconds, help="Fail after this long. The jobs stay up."
        ),
    ] = None,
    allow_reprocess: options.AllowReprocess = False,
    discard_undelivered: options.DiscardUndelivered = False,
    accept_missing: options.AcceptMissing = False,
) -> None:
    """Plan and apply an earlier version, with its variables."""
    from lyftctl.control.versions import commands as versions
    from lyftctl.views import plan as view

    session = Session.of(ctx)
    flags = consents.given(
        allow_reprocess=allow_reprocess,
        discard_undelivered=discard_undelivered,
        accept_missing=accept_missing,
    )
    made = versions.plan_rollback(session.store(), name, to, allowed=flags)
    session.output.say(view.review(made, flags))
    question = None if auto_approve else "Roll back with these changes?"
    changing.carry_out(session, made, flags, question, detach=detach, timeout=timeout)
