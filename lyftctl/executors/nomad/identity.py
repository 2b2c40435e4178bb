"""Tells the cluster that a run used from another one that answers at the same address.

Each apply records the ids of the region's servers and keys. Both are replaced in time, but not at once,
and Nomad keeps a key while a variable is encrypted with it. So one id in common shows the same cluster.
"""

from lyftctl.executors.nomad.client import Nomad, without_scheme
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.site import Site

CLUSTERS = "nomad-clusters:"
"""Starts the key of the mark that holds the ids of each cluster that the run used at one address."""


def _key(nomad: Nomad) -> str:
    return f"{CLUSTERS}{without_scheme(nomad.address)} {nomad.namespace}"


def recorded(site: Site, nomad: Nomad) -> list[list[str]]:
    """The ids of each cluster that the run used here. Empty for a run that only version 0.1.0 has applied."""
    return site.progress.mark(DEPLOYMENT, _key(nomad), list[list[str]]) or []


def record(site: Site, nomad: Nomad, commit: Commit) -> None:
    """Notes the cluster that answers now. One that it has replaced stays, since it may hold secrets."""
    now, known = nomad.identifiers(), recorded(site, nomad)
    clusters = [*filter(now.isdisjoint, known), sorted(now)]
    if clusters != known:
        commit.marks[DEPLOYMENT, _key(nomad)] = clusters


def doubt(site: Site, nomad: Nomad) -> str | None:
    """Why the cluster that answers now may not be the only one that holds some of the run."""
    known = recorded(site, nomad)
    if known and any(map(nomad.identifiers().isdisjoint, known)):
        return (
            f"another cluster or region answers at {nomad.address} than one that this run has used; "
            "its jobs and secrets may still be on that one"
        )
    return None
