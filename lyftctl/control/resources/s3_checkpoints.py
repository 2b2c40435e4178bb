"""The bookkeeping that a run on a cluster keeps in S3."""

from lyftctl.clients.s3 import Bucket
from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage.endpoints import Site
from lyftctl.engine.storage.remote_checkpoints import folder_of
from lyftctl.model.manifest import Owned


class CheckpointObjects(Resource):
    def observe(self, site: Site, thing: Owned) -> list[str]:
        bucket = Bucket(thing.options)
        return [
            f"s3://{bucket.name}/{it.key}" for it in bucket.entries(folder_of(thing.options, site.run_id))
        ]

    def remove(self, site: Site, thing: Owned) -> None:
        bucket = Bucket(thing.options)
        bucket.delete([it.key for it in bucket.entries(folder_of(thing.options, site.run_id))])
