"""The settings that say where jobs run, and where a cluster keeps its checkpoints."""

import sys
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lyftctl.engine.components.bucket import BucketOptions, KeyFolder
from lyftctl.engine.components.options import Name, Options, Positive, SecretReference, fixed_text
from lyftctl.engine.components.web import Url
from lyftctl.model.manifest import Placement

Text = Annotated[str, Field(min_length=1), AfterValidator(fixed_text)]


class NomadOptions(Options):
    address: Annotated[Url, AfterValidator(fixed_text)]
    """The URL of Nomad's HTTP API."""
    namespace: Name = "default"
    """The namespace of the jobs and their variables. It must exist."""
    node_pool: Name = "default"
    """The pool whose nodes run the jobs."""
    node: Text | None = None
    """Pins the jobs to the node of this name, so that they can use its own files and ports."""
    token: SecretReference | None = None
    """An ACL token, as `${secret|scope/name}`."""
    python: Text | None = None
    """A Python on the nodes that has lyftctl installed. By default the path of the one that plans."""
    cpu: Positive = 500
    """What Nomad reserves for each job, in MHz."""
    memory: Positive = 512
    """What Nomad reserves for each job, in MiB."""

    def placement(self) -> Placement:
        return Placement(
            address=self.address.rstrip("/"),
            namespace=self.namespace,
            node_pool=self.node_pool,
            node=self.node,
            token=self.token,
            python=self.python or sys.executable,
            cpu=self.cpu,
            memory=self.memory,
        )


class Cluster(Options):
    nomad: NomadOptions
    """Runs the group's jobs on a Nomad cluster."""


def _none_if_local(value: Any) -> Any:
    if value != "local" and not isinstance(value, dict):
        raise ValueError("expected `local`, or `nomad` with its options")
    return None if value == "local" else value


Group = Annotated[
    Cluster | None, BeforeValidator(_none_if_local, json_schema_input_type=Literal["local"] | Cluster)
]


class CheckpointBucket(BucketOptions):
    prefix: KeyFolder = "lyftctl"
    """The folder in the bucket. Each run has its own below it."""


class CheckpointStore(Options):
    s3: CheckpointBucket
    """A bucket that honours conditional writes, and that every node and this machine can reach."""

    def options(self) -> dict[str, Any]:
        return self.s3.bucket_options() | {"prefix": self.s3.prefix}
