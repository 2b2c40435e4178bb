"""Commands for writing workflows. They need no state."""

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
    from lyftctl.control.scaffold import scaffold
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
    from lyftctl.control.lifecycle import plan
    from lyftctl.views import workflows

    found = plan.validate(path, options.inputs(prefix, var_file, var))
    Session.of(ctx).finish({"workflows": found}, workflows.validated(found))
