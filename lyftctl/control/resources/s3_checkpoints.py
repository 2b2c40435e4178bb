"""The bookkeeping that a run on a cluster keeps in S3."""

import re

from lyftctl.clients.s3 import Bucket
from lyftctl.control.resources.s3_objects import RunObjects
from lyftctl.control.resources.s3_place import BucketPlace
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.remote_checkpoints import DATABASE, folder_of
from lyftctl.model.manifest import Owned

CLAIM, PROBE = "claim.json", "probe"
ORDERS = re.compile(r"orders/[^/]+/[0-9a-f]{16}\.json")
"""What a job on the cluster is to do, under the job's name and that of its launch."""


def _is_own(name: str) -> bool:
    return name in (DATABASE, CLAIM, PROBE) or bool(ORDERS.fullmatch(name))


class CheckpointObjects(BucketPlace):
    def objects(self, site: Site, thing: Owned) -> RunObjects:
        folder = f"{folder_of(thing.options, site.run_id)}/"
        return RunObjects(Bucket(thing.options), thing.address, folder, [""], _is_own, CLAIM, PROBE)
