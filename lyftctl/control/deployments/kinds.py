"""The kinds of thing that a deployment owns. Each can be observed, created and removed."""

from lyftctl.actions.call.resource import Containers
from lyftctl.connectors.files.store.resource import EdgeResource, StoreResource
from lyftctl.connectors.files.writing.resource import FileResource
from lyftctl.connectors.http.post.resource import Objects
from lyftctl.connectors.s3.store.resource import S3EdgeResource, S3Remains, S3StoreResource
from lyftctl.control.deployments.folder import Folder
from lyftctl.engine.checkpoints.resource import CheckpointObjects
from lyftctl.executors.nomad.resource import NomadJobs
from lyftctl.sdk.resource import Resource

KINDS: dict[str, Resource] = {
    "nomad": NomadJobs(),
    "containers": Containers(),
    "objects": Objects(),
    "file": FileResource(),
    "store": StoreResource(),
    "edge": EdgeResource(),
    "s3-store": S3StoreResource(),
    "s3-edge": S3EdgeResource(),
    "s3-remains": S3Remains(),
    "folder": Folder(),
    "s3-checkpoints": CheckpointObjects(),
}
"""In the order of their removal."""
