"""The command that serves MCP."""

import os
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from lyftctl.cli.session import Session


def mcp(
    ctx: typer.Context,
    root: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Run in this folder, and hold workflows to it and to its settings.",
        ),
    ] = Path(),
    allow_write: Annotated[
        bool, typer.Option("--allow-write", help="Add upsert, publish, create, plan, apply and destroy.")
    ] = False,
) -> None:
    """Serve MCP on stdin and stdout, read-only by default."""
    from lyftctl.model.errors import LyftError

    session = Session.of(ctx)
    if find_spec("mcp") is None:
        raise LyftError("this command needs the MCP SDK", "In lyftctl's folder, run `pip install '.[mcp]'`.")
    from lyftctl.mcp.server import build

    os.chdir(root)  # a client starts its servers in any folder
    server = build(Path.cwd(), session.project().state, allow_write)
    with redirect_stdout(session.output.stdout):  # the SDK itself keeps prints off the wire
        server.run("stdio")
