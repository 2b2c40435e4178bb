"""The options of a group on Nomad."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.engine.runtime.footprint import LEAST_MIB
from lyftctl.executors.nomad.client import Nomad
from lyftctl.sdk.net.options import Url
from lyftctl.sdk.net.tls_options import ClientTls, require_https
from lyftctl.sdk.options import Name, Options, Positive, SecretReference, fixed_text

Text = Annotated[str, Field(min_length=1), AfterValidator(fixed_text)]


def _holds_a_job(memory: int) -> int:
    if memory < LEAST_MIB:
        raise ValueError(f"a job with one worker needs {LEAST_MIB} MiB, and Nomad kills one that takes more")
    return memory


class NomadOptions(Options):
    address: Annotated[Url, AfterValidator(fixed_text), AfterValidator(lambda url: url.rstrip("/"))]
    """The URL of Nomad's HTTP API."""
    namespace: Name = "default"
    """The namespace of the jobs and their variables. It must exist."""
    node_pool: Name = "default"
    """The pool whose nodes run the jobs."""
    node: Text | None = None
    """Pins the jobs to the node of this name, so that they can use its own files and ports."""
    token: SecretReference | None = None
    """An ACL token, as `${secret|scope/name}`. [Running on a cluster](../cluster.md) has its policy."""
    tls: ClientTls | None = None
    """For an https address: a private authority, a client certificate, or the name in the agent's own,
    such as `server.global.nomad`. Only the machine that runs commands uses them."""
    python: Text | None = None
    """A Python on the nodes that has lyftctl installed. By default the path of the one that plans."""
    cpu: Positive = 500
    """What Nomad reserves for each job, in MHz."""
    memory: Annotated[Positive, AfterValidator(_holds_a_job)] = 512
    """What Nomad reserves for each job, in MiB. It is also a hard limit, so a job runs only as many
    workers as fit in it."""

    @model_validator(mode="after")
    def _has_https_for_tls(self) -> Self:
        require_https(self.tls, self.address)
        return self

    def stored_tls(self) -> dict[str, str] | None:
        return (self.tls.stored() or None) if self.tls else None

    def connect(self) -> Nomad:
        return Nomad(self.address, self.namespace, self.token, self.stored_tls())
