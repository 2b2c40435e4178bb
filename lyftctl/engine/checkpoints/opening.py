"""Finds a deployment's checkpoints for a command."""

from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.engine.checkpoints.remote import RemoteCheckpoints
from lyftctl.sdk.site import Site


def open_checkpoints(site: Site) -> Checkpoints:
    if site.bucket is None:
        return Checkpoints.open(site.run.checkpoints)
    return RemoteCheckpoints(site.bucket, site.run_id)
