"""The bookkeeping that a run on a cluster keeps in S3."""

import re

from lyftctl.engine.checkpoints.remote import DATABASE, OUTBOX_FOLDER, folder_of
from lyftctl.sdk.buckets.client import Bucket
from lyftctl.sdk.buckets.objects import RunObjects
from lyftctl.sdk.buckets.resource import BucketPlace
from lyftctl.sdk.resource import Role

CLAIM, PROBE = "claim.json", "probe"
ORDERS = re.compile(r"orders/[^/]+/[0-9a-f]{16}\.json")
"""What a job on the cluster is to do, under the job's name and that of its launch."""
SEGMENT = re.compile(rf"{OUTBOX_FOLDER}/[0-9a-f]{{16}}-[0-9a-f]{{32}}")
"""Batches that wait to be sent."""


def _is_own(name: str) -> bool:
    return name in (DATABASE, CLAIM, PROBE) or bool(ORDERS.fullmatch(name) or SEGMENT.fullmatch(name))


class CheckpointObjects(BucketPlace):
    role = Role.CHECKPOINTS

    def objects(self) -> RunObjects:
        folder = f"{folder_of(self.thing.options, self.site.run_id)}/"
        return RunObjects(Bucket(self.thing.options), self.address, folder, [""], _is_own, CLAIM, PROBE)
