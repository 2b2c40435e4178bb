"""The names that the shell offers."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import typer

from lyftctl.cli.session import Session

if TYPE_CHECKING:
    from lyftctl.model.manifest import Manifest
    from lyftctl.state.folder import State


def _offered(names: "Callable[[State, str | None], Iterable[str]]") -> Callable[[typer.Context], list[str]]:
    """`names` is given the state, and the deployment if one is typed. What cannot be read offers nothing."""

    def complete(ctx: typer.Context) -> list[str]:
        from lyftctl.model.errors import LyftError
        from lyftctl.state.folder import State

        # An option that still lacks its value leaves the arguments before it unparsed.
        typed = ctx.params.get("name") or next(iter(ctx.args), None)
        try:
            return sorted(set(names(State(Session.of(ctx).state), typed)))
        except (LyftError, OSError):
            return []

    return complete


def _bound(state: "State") -> list[str]:
    from lyftctl.state import catalog

    return [binding.name for binding in catalog.bindings(state)]


def _manifests(state: "State", name: str | None = None) -> "dict[str, Manifest]":
    records = (it for it in state.deployments().values() if it.phase != "destroyed")
    return {record.name: record.manifest for record in records if name in (None, record.name)}


@_offered
def deployments(state: "State", _: str | None) -> list[str]:
    return [*_manifests(state), *_bound(state)]


@_offered
def destroyed_too(state: "State", _: str | None) -> list[str]:
    return [*state.deployments(), *_bound(state)]


@_offered
def jobs(state: "State", name: str | None) -> list[str]:
    return [job.name for manifest in _manifests(state, name).values() for job in manifest.jobs]


@_offered
def steps(state: "State", name: str | None) -> list[str]:
    return [step for manifest in _manifests(state, name).values() for step in manifest.steps()]


@_offered
def workflows(state: "State", _: str | None) -> list[str]:
    from lyftctl.state import catalog

    return [it.workflow for it in catalog.drafts(state)] + [it.workflow for it in catalog.versions(state)]


@_offered
def secrets(*_: object) -> list[str]:
    from lyftctl.control.operating import secret_store

    return [secret.name for secret in secret_store.listed()]
