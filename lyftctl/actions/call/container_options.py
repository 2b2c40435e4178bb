"""The `container` block of the `call` action."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.actions.call import docker
from lyftctl.model import secrets
from lyftctl.model.errors import LyftError
from lyftctl.model.limits import MIB
from lyftctl.model.manifest import Owned
from lyftctl.sdk.component import OptionProblem, Preflight
from lyftctl.sdk.description import Caution, Description, Place
from lyftctl.sdk.net.urls import Egress
from lyftctl.sdk.options import Duration, LocalPath, Options, Positive, SecretText, Size, fixed_text
from lyftctl.sdk.site import Site

CONTAINERS = "containers"
"""The kind of owned thing. Its address is the daemon's."""
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
LEAST_MEMORY = 6 * MIB
"""Docker refuses to make a container with less."""
SUPERUSER = re.compile(r"root|[+-]?0+")
NO_NETWORK = "none"
NETWORK_UNDER_EGRESS = "a container cannot be held to the `egress` list, so `security.network` must be `none`"


def _inner_path(value: str) -> str:
    path = posixpath.normpath("/" + fixed_text(value).lstrip("/"))
    if not value.startswith("/") or path == "/":
        raise ValueError("expected an absolute path in the container, such as /data")
    return path


def _variable_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", value):
        raise ValueError("expected a fixed name such as MODEL_PROFILE; an event cannot choose it")
    return value


def _capability(value: str) -> str:
    return value.upper().removeprefix("CAP_")


Fixed = Annotated[str, Field(min_length=1), AfterValidator(fixed_text)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]


class Io(Options):
    """How the event goes in and the reply comes out."""

    mode: Literal["stdio", "artifact"] = "stdio"
    """`stdio` uses standard input and output. `artifact` uses two files, in folders made for the call."""
    input_path: InnerPath | None = None
    """For `artifact`: the file that holds the event."""
    output_path: InnerPath | None = None
    """For `artifact`: the file that the container writes its reply to."""

    @model_validator(mode="after")
    def _paths_suit_the_mode(self) -> Self:
        if self.mode == "stdio" and (self.input_path or self.output_path):
            raise ValueError("`input-path` and `output-path` need `mode: artifact`")
        if self.mode == "artifact" and not (self.input_path and self.output_path):
            raise ValueError("`mode: artifact` needs `input-path` and `output-path`")
        if "/" in self.folders():
            raise ValueError("`input-path` and `output-path` must be in a folder, as /in/event.json is")
        return self

    def folders(self) -> list[str]:
        return sorted({posixpath.dirname(path) for path in (self.input_path, self.output_path) if path})


class Mount(Options):
    """A file or folder of this machine that the container sees."""

    source: LocalPath
    """Relative to the workflow's file. It must exist, and destroy leaves it."""
    target: InnerPath
    """Where the container finds it."""
    read_only: bool = True
    """With false, the container may change it, so audit lists it as kept."""


class Resources(Options):
    """What one container may use."""

    memory: Size = Field(default=512 * MIB, json_schema_extra={"default": "512MiB"})
    """With no swap on top, and counting what is in /tmp. A call that needs more fails. At least 6MiB."""
    cpus: Annotated[float, Field(ge=0.01, allow_inf_nan=False)] | None = None
    """How many cores, such as 0.5, and no more than the host has. By default, all."""
    pids: Positive = 256
    """How many processes and threads."""

    def problems(self, info: dict[str, Any]) -> Iterator[str]:
        """Why a daemon that says this of itself would refuse these limits, or run without them."""
        cgroups = {"memory": "MemoryLimit", "pids": "PidsLimit"} | (
            {"cpus": "CpuCfsQuota"} if self.cpus else {}
        )
        for limit, feature in cgroups.items():
            if not info.get(feature):
                yield f"the Docker daemon cannot enforce `resources.{limit}`: no such cgroup"
        if self.cpus and self.cpus > info["NCPU"]:
            yield f"`resources.cpus` is {self.cpus:g}, but the Docker daemon's host has {info['NCPU']}"
        if self.memory < LEAST_MEMORY:
            yield f"`resources.memory` is {self.memory:,} bytes, but Docker needs at least 6MiB"


class Security(Options):
    """What a container may do. Each default is the strictest setting."""

    network: Fixed = NO_NETWORK
    """A Docker network to join, such as `bridge`. Refused where the settings have an `egress` list."""
    capabilities: list[Annotated[Fixed, AfterValidator(_capability)]] = []
    """The Linux capabilities that it keeps, such as `CHOWN`."""
    no_new_privileges: bool = True
    """Setuid programs gain nothing."""
    read_only_root: bool = True
    """It can write only to /tmp, which is in memory, to the `io` folders and to writable mounts."""
    user: Fixed | None = None
    """`user` or `user:group`, by name or number. By default, the image's."""


class ContainerOptions(Options):
    """Each call runs a new container, and removes it afterwards."""

    image: Fixed
    """Plan warns unless it is pinned, as `name@sha256:...` or by its id."""
    command: list[str] = []
    """Replaces the image's entrypoint. No shell is involved, and `${...}` is left as it is."""
    args: list[str] = []
    """Replaces the image's default arguments."""
    env: dict[Annotated[str, AfterValidator(_variable_name)], SecretText] = {}
    """Values may hold `${secret|scope/name}`. `LYFTCTL_IDEMPOTENCY_KEY` is always set."""
    io: Io = Io()
    """How the event goes in and the reply comes out."""
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    """How long it may run. The call's own `timeout` also counts the time to create it."""
    mounts: list[Mount] = []
    """Files and folders of this machine that it sees."""
    resources: Resources = Resources()
    """Limits on memory, cores and processes."""
    security: Security = Security()
    """Its network, privileges and user."""
    pull: Literal["missing", "never"] = "missing"
    """Whether the job fetches an image that the daemon lacks. Under an `egress` list it never does.
    Destroy leaves a fetched image, and audit lists it as kept for as long as the daemon has it."""
    daemon: Fixed | None = None
    """A `unix://` address. By default `DOCKER_HOST` as it is at plan, else Docker's usual socket."""

    @model_validator(mode="before")
    @classmethod
    def _name_the_daemon(cls, data: Any) -> Any:
        """The plan then holds it, so the job, destroy and audit all go to the same one."""
        if isinstance(data, dict) and data.get("daemon") is None:
            return data | {"daemon": docker.usual_address()}
        return data

    @model_validator(mode="after")
    def _places_are_apart(self) -> Self:
        targets = [mount.target for mount in self.mounts]
        if len(set(targets)) < len(targets):
            raise ValueError("two mounts have the same `target`")
        for path in filter(None, (self.io.input_path, self.io.output_path)):
            if any(PurePosixPath(path).is_relative_to(target) for target in targets):
                raise ValueError(f"{path} is inside a mount, which calls would share; choose another folder")
        return self

    def describe(self) -> Description:
        words = ["runs the image ", Place(self.image), " on ", Place(self.daemon)]
        for mount in self.mounts:
            words += [", which reads " if mount.read_only else ", which writes ", Place(mount.source)]
        if granted := self.security.model_dump(by_alias=True, exclude_defaults=True):
            words.append(Caution(f", with {', '.join(f'{key}: {it}' for key, it in granted.items())}"))
        return Description(words)

    def confinement_problems(self) -> Iterator[OptionProblem]:
        if self.daemon != docker.usual_address():
            yield OptionProblem(("container", "daemon"), "a container may not pick its daemon here")
        for name, value in self.security.model_dump(by_alias=True, exclude_defaults=True).items():
            if name != "user" or any(map(SUPERUSER.fullmatch, value.split(":"))):
                where = ("container", "security", name)
                yield OptionProblem(where, "a container may not loosen its security here")

    def has_network(self) -> bool:
        return self.security.network != NO_NETWORK

    def may_pull(self, egress: Egress) -> bool:
        return self.pull == "missing" and egress is None

    def secret_uses(self) -> Iterator[tuple[str, str | None]]:
        for variable, value in self.env.items():
            for name in secrets.references(value):
                yield name, f"the container, as {variable}"

    def owns(self, step: str) -> list[Owned]:
        return [Owned(CONTAINERS, str(self.daemon), step)]

    def preflight(self, site: Site) -> Preflight:
        found = Preflight()
        missing = (mount.source for mount in self.mounts if not (site.base / mount.source).exists())
        found.problems += (f"cannot mount {source}: it does not exist" for source in missing)
        _, at, digest = self.image.partition("@")
        if at and not DIGEST.fullmatch(digest):
            found.problems.append(f"the digest in {self.image} is not `sha256:` and 64 hexadecimal digits")
            return found
        if not at and not DIGEST.fullmatch(self.image):
            found.warnings.append(
                f"the image {self.image} is not pinned by digest, so what runs may change; add `@sha256:...`"
            )
        try:
            with closing(docker.Daemon(str(self.daemon))) as daemon:
                self._check_daemon(daemon, found)
        except docker.DaemonUnreachable as error:
            found.problems.append(f"{error}; start it, or set DOCKER_HOST")
        except LyftError as error:
            found.problems.append(f"cannot use the image {self.image}: {error}")
        return found

    def _check_daemon(self, daemon: docker.Daemon, found: Preflight) -> None:
        found.problems += self.resources.problems(daemon.info())
        network = self.security.network
        is_named = network not in (NO_NETWORK, "default") and not network.startswith("container:")
        if is_named and not daemon.has_network(network):
            found.problems.append(f"the Docker daemon has no network {network} for `security.network`")
        if daemon.image(self.image):
            return
        if self.pull == "never":
            found.problems.append(f"the Docker daemon lacks the image {self.image}, and `pull` is `never`")
        else:
            found.warnings.append(f"the Docker daemon lacks the image {self.image}, so it has to be pulled")
