"""The kinds of thing that a deployment owns. Each can be observed, created and removed."""

from lyftctl.control.resources.base import Resource
from lyftctl.control.resources.cluster import NomadJobs
from lyftctl.control.resources.container import Containers
from lyftctl.control.resources.file import File
from lyftctl.control.resources.folder import Folder
from lyftctl.control.resources.objects import Objects
from lyftctl.control.resources.s3 import S3Edge, S3Remains, S3Store
from lyftctl.control.resources.s3_checkpoints import CheckpointObjects
from lyftctl.control.resources.store import Edge, Store

KINDS: dict[str, Resource] = {
    "nomad": NomadJobs(),
    "containers": Containers(),
    "objects": Objects(),
    "file": File(),
    "store": Store(),
    "edge": Edge(),
    "s3-store": S3Store(),
    "s3-edge": S3Edge(),
    "s3-remains": S3Remains(),
    "folder": Folder(),
    "s3-checkpoints": CheckpointObjects(),
}
"""In the order of their removal."""
