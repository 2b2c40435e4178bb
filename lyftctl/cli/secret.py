"""Commands for the secrets that workflows refer to."""

import sys
from typing import Annotated

import typer

from lyftctl.cli import completion
from lyftctl.cli.session import Session

app = typer.Typer(help="Store the values behind ${secret|scope/name}.", no_args_is_help=True)

Name = Annotated[
    str,
    typer.Argument(
        metavar="SCOPE/NAME", help="Such as scoring/api_token.", autocompletion=completion.secrets
    ),
]


@app.command("set", context_settings={"allow_extra_args": True})
def set_(ctx: typer.Context, name: Name) -> None:
    """Store a value from stdin, or from a hidden prompt."""
    import getpass

    from lyftctl.library import secrets
    from lyftctl.views import secrets as view

    if ctx.args:  # the usual error would repeat the value
        ctx.fail("A value on the command line would show in `ps` and the history. Pipe it to stdin.")
    secrets.path_of(name)
    value = getpass.getpass(f"Value for {name}: ") if sys.stdin.isatty() else sys.stdin.buffer.read().decode()
    stored = secrets.put(name, value)
    Session.of(ctx).finish({"secret": stored}, view.changed("Stored", stored))


@app.command("list")
def list_(ctx: typer.Context) -> None:
    """Show the names of the stored secrets, never their values."""
    from lyftctl.library import secrets
    from lyftctl.views import secrets as view

    found = secrets.listed()
    Session.of(ctx).finish({"secrets": found}, view.listing(found))


@app.command()
def remove(ctx: typer.Context, name: Name) -> None:
    """Delete a stored secret."""
    from lyftctl.library import secrets
    from lyftctl.views import secrets as view

    removed = secrets.remove(name)
    Session.of(ctx).finish({"secret": removed}, view.changed("Removed", removed))
