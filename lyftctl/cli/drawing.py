"""Commands that draw a workflow, for docs and for CI."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lyftctl.cli import options
from lyftctl.cli.session import Session
from lyftctl.views.lines import Line, verbatim


def graph(
    ctx: typer.Context,
    path: options.WorkflowPath = Path(),
    language: Annotated[
        Literal["mermaid", "dot"], typer.Option("--format", help="Mermaid, or Graphviz's DOT.")
    ] = "mermaid",
    prefix: options.Prefix = None,
    var: options.Vars = None,
    var_file: options.VarFiles = None,
) -> None:
    """Print the jobs, steps and edges as a diagram. Needs no state."""
    from lyftctl.control.operating import report as reporting
    from lyftctl.views import diagram

    manifests = reporting.manifests(path, options.inputs(prefix, var_file, var))
    text = "\n".join((diagram.dot if language == "dot" else diagram.mermaid)(manifests))
    Session.of(ctx).finish({"format": language, "graph": text}, verbatim(text))


def report(
    ctx: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML page to write.")],
    name: options.PastNameOrOnly = None,
) -> None:
    """Write one HTML page on a deployment, also after destroy.

    It has the graph, ledger, checks, journal and audit. Exits 0 once the page is written, whatever it shows.
    """
    from lyftctl.control.operating import report as reporting
    from lyftctl.views.report.page import page

    session = Session.of(ctx)
    found = reporting.report(session.store(), name)
    reporting.save(page(found), out)
    session.finish(
        {"name": found.name, "saved": str(out)}, [Line(f"Wrote the report on {found.name} to {out}.")]
    )
