"""What the machine allows a job: processors and address space."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

from lyftctl.model.errors import JobFailed
from lyftctl.model.limits import LEAST_ADDRESS_SPACE
from lyftctl.model.text import size


def require_address_space() -> None:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and limit < LEAST_ADDRESS_SPACE:
        raise JobFailed(
            f"its address space is limited to {size(limit)}, and it needs {size(LEAST_ADDRESS_SPACE)}; "
            f"raise `ulimit -v` to {LEAST_ADDRESS_SPACE // 1024} or more"
        )


def processors(process: Path = Path("/proc/self")) -> int:
    """How many processors this process can keep busy, given its affinity and the quotas of its cgroups."""
    quotas = (quota for group in _cpu_groups(process) if (quota := _quota(group)))
    return min([len(os.sched_getaffinity(0)), *map(ceil, quotas)])


def _cpu_groups(process: Path) -> Iterator[Path]:
    """The folders of the process's cgroups and of their parents, as far up as they are mounted."""
    try:
        groups, mounts = (os.fsdecode((process / it).read_bytes()) for it in ("cgroup", "mountinfo"))
    except FileNotFoundError:  # a kernel without cgroups
        return
    paths = {}
    for line in groups.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in mounts.splitlines():
        mount, _, file_system = line.partition(" - ")
        kind = file_system.partition(" ")[0]
        if kind in paths:
            root, folder = mount.split()[3:5]
            for group in (paths[kind], *paths[kind].parents):
                if group.is_relative_to(root):
                    yield folder / group.relative_to(root)


def _quota(group: Path) -> float | None:
    """A cgroup's quota in processors. Where there is none, cgroup v2 says `max` and v1 says -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = (word for name in names for word in (group / name).read_text().split())
            return int(quota) / int(period) if quota.isdigit() else None
    return None
