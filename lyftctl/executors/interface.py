"""What control asks of a place where jobs run.

To add an executor, make a folder beside `nomad/` and list it in `registry.BUILT_IN`. Its `PARTS` names a
subclass of `RemoteExecutor`, and a subclass of `Cluster` for what a run leaves there. `tasks.py` has the
parts that do not depend on the scheduler.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from lyftctl.engine.checkpoints.remote import LEASE
from lyftctl.engine.runtime.job_files import Orders
from lyftctl.model.errors import LyftError, Problem
from lyftctl.model.limits import MIB
from lyftctl.model.manifest import JobSpec, Owned, Placement
from lyftctl.model.plan import Deployment
from lyftctl.model.release import __version__
from lyftctl.model.results import JobStatus, LogEntry
from lyftctl.sdk.options import Options
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.resource import Resource, Role
from lyftctl.sdk.site import Site

DIED = "its processes are gone, though it was not stopped"
"""The cause in the status of a job that ended without saying why. A waiting command launches it again."""
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(4 * MIB), "MALLOC_TRIM_THRESHOLD_": str(48 * MIB)}
"""For a job's environment. It has glibc reuse the memory of chunks, and not ask the kernel each time."""


def other_version(recorded: str | None) -> str | None:
    """The version that launched a job, or None if that is this one. Only 0.1.0 recorded no version."""
    return None if recorded == __version__ else recorded or "0.1.0"


class Unsuitable(LyftError):
    """A place cannot give what one of a group's options asks for. The error then points at that option."""

    def __init__(self, option: str, cause: str | list[Problem], hint: str | None = None) -> None:
        super().__init__(cause, hint)
        self.option = option


class LogReader(Protocol):
    def read_new(self) -> Iterator[LogEntry]:
        """The entries that this reader has not returned yet."""

    def skip_to_end(self) -> None:
        """Pass over the entries that are there now."""


class Executor(Options):
    """A place where jobs run. Its fields are the options of a group in `lyftctl.yaml`.

    A method that cannot reach the place raises LyftError, so that a job is never taken for stopped.
    """

    title: ClassVar[str]
    """The place's name in messages, as in "`ingest` is on Nomad"."""

    @classmethod
    def from_manifest(cls, options: Mapping[str, Any]) -> Self:
        """Stored options are not validated again, since a stricter rule must not block a destroy."""
        return cls.model_construct(**options)

    @abstractmethod
    def placement(self) -> Placement | None:
        """What the manifest keeps of the group."""

    def preflight(self, site: Site, jobs: Sequence[JobSpec], bucket: dict[str, Any] | None) -> None:
        """Raise if the group's jobs could not run here. Plan calls this, so it must change nothing.

        `bucket` holds the options of the bucket in which the jobs would keep their checkpoints.
        """

    def owns(self) -> Iterable[Owned]:
        """What a run keeps here, for destroy to remove and audit to look for."""
        return ()

    @abstractmethod
    def launch(self, site: Site, orders: Orders) -> None:
        """Start the job that `orders` describes. It need not be running yet when this returns."""

    @abstractmethod
    def stop(self, site: Site, jobs: Sequence[JobSpec]) -> None:
        """Stop the jobs, and return once none of them can write any more."""

    @abstractmethod
    def mark_stopped(self, site: Site, job: JobSpec) -> None:
        """Make the status of a job that is not alive `stopped`, so that the next apply launches it."""

    @abstractmethod
    def is_alive(self, site: Site, job: JobSpec) -> bool:
        """Whether the job has a process, or is about to get one. Even a `failed` job may have one."""

    @abstractmethod
    def status(self, site: Site, job: JobSpec) -> JobStatus:
        """How the job is doing. A job that was never launched is `stopped`."""

    @abstractmethod
    def logs(self, site: Site, job: JobSpec) -> LogReader:
        """A reader of the job's log, from its start."""


class Errand(NamedTuple):
    """The nodes on which a script succeeded, and those on which it failed: each node's name, by its id."""

    succeeded: dict[str, str]
    failed: dict[str, str]


class RemoteExecutor(Executor):
    """A place on other hosts.

    Commands cannot see its jobs' files, and its jobs cannot see the state. So a deployment that uses one
    keeps its checkpoints in a bucket, where each job holds a lease.
    """

    name_limit: ClassVar[tuple[int, str] | None] = None
    """How many characters a job's name may have here, and the reason."""

    @abstractmethod
    def placement(self) -> Placement:
        """What the manifest keeps of the group."""

    @abstractmethod
    def location(self) -> str:
        """The address that a plan shows beside each job."""

    @abstractmethod
    def secret_uses(self, job: JobSpec, bucket: dict[str, Any] | None) -> Iterable[tuple[str, str | None]]:
        """Each secret that running the job takes, and where its value is stored for the job, if it is."""

    @abstractmethod
    def refresh_secrets(self, site: Site, job: JobSpec) -> None:
        """Give a job the current values of its secrets, without a restart."""

    @abstractmethod
    def run_on_each_node(self, site: Site, script: str, arguments: Sequence[str]) -> Errand:
        """Run a shell script wherever the group's jobs could run, with the node's UUID in `$NODE`."""

    def mark_stopped(self, site: Site, job: JobSpec) -> None:
        """Withdraw the job's lease, which also shuts out any copy of the job that was cut off."""
        site.run.commit(Commit({(DEPLOYMENT, LEASE + job.name): None}))


class Cluster(Resource):
    """What a run keeps at a remote executor. The run owns it until destroy, even if no job is left there."""

    role = Role.JOBS

    @abstractmethod
    def require_reachable(self) -> None:
        """Raise unless every node that holds one of the run's jobs answers."""

    @abstractmethod
    def doubt(self, record: Deployment) -> str | None:
        """Why what answers at the address may not be the cluster that has the record's jobs."""

    @abstractmethod
    def remove_others(self, wanted: Sequence[JobSpec]) -> None:
        """Remove the run's jobs here, with their secrets, unless `wanted` still places them here."""

    @abstractmethod
    def update_access(self, record: Deployment) -> Deployment:
        """The record, with this thing's way of reaching the cluster wherever it names the same cluster.

        Once a cluster demands TLS or a token, the settings that a run recorded no longer reach it.
        """
