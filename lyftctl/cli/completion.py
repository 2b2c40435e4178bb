"""The names that the shell offers."""

import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import typer

from lyftctl.cli.session import Session

if TYPE_CHECKING:
    from lyftctl.library.project import Project
    from lyftctl.model.manifest import Manifest


def _offered(names: "Callable[[Project, str | None], Iterable[str]]") -> Callable[[typer.Context], list[str]]:
    """`names` gets the project, and the deployment if one is typed. What cannot be read offers nothing."""

    def complete(ctx: typer.Context) -> list[str]:
        from lyftctl.model.errors import LyftError

        # An option that still lacks its value leaves the arguments before it unparsed.
        typed = ctx.params.get("name") or next(iter(ctx.args), None)
        try:
            with redirect_stdout(sys.stderr):  # on leaving, this gives Typer its stdout back
                return sorted(set(names(Session.of(ctx).project(), typed)))
        except (LyftError, OSError):
            return []

    return complete


def _manifests(project: "Project", name: str | None) -> "list[Manifest]":
    return [manifest for its_name, manifest in project.manifests().items() if name in (None, its_name)]


@_offered
def deployments(project: "Project", _: str | None) -> list[str]:
    return project.names()


@_offered
def destroyed_too(project: "Project", _: str | None) -> list[str]:
    return project.names(destroyed_too=True)


@_offered
def jobs(project: "Project", name: str | None) -> list[str]:
    return [job.name for manifest in _manifests(project, name) for job in manifest.jobs]


@_offered
def steps(project: "Project", name: str | None) -> list[str]:
    return [step for manifest in _manifests(project, name) for step in manifest.steps()]


@_offered
def workflows(project: "Project", _: str | None) -> list[str]:
    return [it.entry.workflow for it in project.versions.listed()]


@_offered
def secrets(*_: object) -> list[str]:
    from lyftctl.library import secrets

    return [secret.name for secret in secrets.listed()]
