"""The containers on one Docker daemon that carry a run's label."""

from contextlib import closing

from lyftctl.clients.docker import JOB_LABEL, RUN_LABEL, Daemon
from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.manifest import Owned


class Containers(Resource):
    def observe(self, site: Site, thing: Owned) -> list[str]:
        with closing(Daemon(thing.address)) as daemon:
            return daemon.labelled({RUN_LABEL: site.run_id})

    def remove(self, site: Site, thing: Owned) -> None:
        _remove_labelled(thing, {RUN_LABEL: site.run_id})


def sweep(site: Site, thing: Owned, job: str) -> None:
    """Removes what a job that is no longer running has left."""
    _remove_labelled(thing, {RUN_LABEL: site.run_id, JOB_LABEL: job})


def _remove_labelled(thing: Owned, labels: dict[str, str]) -> None:
    with closing(Daemon(thing.address)) as daemon:
        for name in daemon.labelled(labels):
            daemon.remove(name)
