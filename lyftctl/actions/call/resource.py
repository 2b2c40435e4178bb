"""The containers on one Docker daemon that carry a run's label, and their volumes."""

import os
from contextlib import closing

from lyftctl.actions.call import remnants
from lyftctl.actions.call.docker import JOB_LABEL, RUN_LABEL, Daemon
from lyftctl.model.manifest import Owned
from lyftctl.model.results import Finding
from lyftctl.sdk.resource import Resource
from lyftctl.sdk.site import Site


class Containers(Resource):
    def observe(self, site: Site, thing: Owned) -> list[str]:
        labels = {RUN_LABEL: site.run_id}
        with closing(Daemon(thing.address)) as daemon:
            return daemon.labelled(labels) + [f"volume {name}" for name in daemon.volumes(labels)]

    def remove(self, site: Site, thing: Owned) -> None:
        _remove_labelled(thing, {RUN_LABEL: site.run_id})

    def side_effects(self, site: Site, thing: Owned) -> list[Finding]:
        """An image stays, since other users of the daemon may have come to rely on it."""
        images: dict[str, Finding] = {}
        with closing(Daemon(thing.address)) as daemon:
            for reference, name in remnants.pulled_images(site.progress, thing.address).items():
                if image := daemon.image(reference):
                    why = f"a call pulled it; `docker image rm {reference}` removes it"
                    images.setdefault(image["Id"], Finding("image", name, "kept", why))
        mounts = filter(os.path.lexists, remnants.writable_mounts(site.progress, thing.address))
        return [
            *images.values(),
            *(Finding("mount", it, "kept", "containers could write there") for it in mounts),
        ]


def sweep(site: Site, thing: Owned, job: str) -> None:
    """Removes what a job that is no longer running has left."""
    _remove_labelled(thing, {RUN_LABEL: site.run_id, JOB_LABEL: job})


def _remove_labelled(thing: Owned, labels: dict[str, str]) -> None:
    with closing(Daemon(thing.address)) as daemon:
        for name in daemon.labelled(labels):
            daemon.remove(name)
        # A volume holds an event, and outlives a container that someone removed with a plain `docker rm`.
        for name in daemon.volumes(labels):
            daemon.remove_volume(name)
