"""What plan asks of a cluster. It changes nothing."""

from collections.abc import Iterable

from lyftctl.clients.s3 import Bucket, endpoint_of
from lyftctl.control.cluster.storage_proof import ready_nodes
from lyftctl.control.resources.cluster import NomadJobs
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.remote_checkpoints import folder_of
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Manifest, Owned


def require_nodes(site: Site, owned: Iterable[Owned]) -> None:
    """Raises unless every node that has run one of the deployment's jobs answers."""
    for thing in owned:
        if thing.kind == "nomad":
            NomadJobs().allocations(site, thing)


def require_cluster(site: Site, before: Manifest | None, after: Manifest) -> None:
    if before and _place(before) != _place(after):
        raise LyftError(
            f"the checkpoints cannot safely be moved from {_place(before)} to {_place(after)}",
            "Deploy it under a new --prefix, or destroy it first.",
        )
    if after.checkpoints:
        Bucket(after.checkpoints).entries(folder_of(after.checkpoints, site.run_id))
    for placement in {job.placement for job in after.jobs if job.placement}:
        ready_nodes(placement)


def _place(manifest: Manifest) -> str:
    bucket = manifest.checkpoints
    if bucket is None:
        return "the state folder"
    return f"s3://{bucket['bucket-name']}/{bucket['prefix']} at {endpoint_of(bucket)}"
