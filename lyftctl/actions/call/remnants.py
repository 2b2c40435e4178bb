"""Records what a job's containers may leave that destroy does not remove, so that audit can list it.

A worker cannot commit, and may be killed in the middle of a pull. So the job looks before it makes any call.
"""

from contextlib import closing

from lyftctl.actions.call.container_options import ContainerOptions
from lyftctl.actions.call.docker import Daemon
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import NOTE
from lyftctl.sdk.progress import DEPLOYMENT, Commit, Progress
from lyftctl.sdk.site import JobContext


def pull_note(image: str, id: str = "") -> str:
    """What a worker counts after a pull. By the id, the image is still known once its tag has moved on."""
    return f"call: pulled the image {image} as {id}"


def pulled_images(progress: Progress, daemon: str) -> dict[str, str]:
    """The names and ids under which the daemon may hold an image that it lacked, each with its name."""
    found = {}
    counters = [name for counts in progress.counts.values() for name in counts]
    for image, lacked in progress.marks(DEPLOYMENT, _images(daemon), bool).items():
        if lacked:
            found[image] = image
        prefix = NOTE + pull_note(image)
        found |= {name.removeprefix(prefix): image for name in counters if name.startswith(prefix)}
    return found


def writable_mounts(progress: Progress, daemon: str) -> list[str]:
    return list(progress.marks(DEPLOYMENT, _mounts(daemon), bool))


def _images(daemon: str) -> str:
    return f"lacked-image:{daemon} "


def _mounts(daemon: str) -> str:
    return f"writable-mount:{daemon} "


def note(container: ContainerOptions, context: JobContext, changes: Commit) -> None:
    """Marks the writable mounts, and whether the daemon lacks the image."""
    address = str(container.daemon)
    for mount in (it for it in container.mounts if not it.read_only):
        changes.marks[DEPLOYMENT, _mounts(address) + str((context.base / mount.source).resolve())] = True
    key = _images(address) + container.image
    lacked = context.progress.mark(DEPLOYMENT, key, bool)
    if lacked or not container.may_pull(context.job.egress):
        return
    try:
        with closing(Daemon(address)) as daemon:
            changes.marks[DEPLOYMENT, key] = daemon.image(container.image) is None
    except LyftError:  # unless it was seen there before, a pull cannot be ruled out
        changes.marks[DEPLOYMENT, key] = lacked is None
