"""The nodes that can take a group's jobs, and whether those fit on them."""

from collections.abc import Sequence

from lyftctl.executors.interface import Unsuitable
from lyftctl.executors.nomad.client import Json
from lyftctl.executors.nomad.options import NomadOptions
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import JobSpec
from lyftctl.model.text import plural, some

RESERVATIONS = {"cpu": ("Cpu", "CpuShares", "MHz"), "memory": ("Memory", "MemoryMB", "MiB")}
"""For each option, where a node tells of that resource, and its unit."""


def ready_nodes(options: NomadOptions) -> list[Json]:
    """The nodes that could take the group's jobs now. Raises if there is none."""
    nodes = list(options.connect().listing("nodes", resources="true"))
    where = f"the pool {options.node_pool} of Nomad at {options.address}"
    pool = [node for node in nodes if options.node_pool in (node["NodePool"], "all")]
    if not pool:
        pools = some(sorted({node["NodePool"] for node in nodes})) or "none"
        raise Unsuitable("node-pool", f"{where} has no node", f"The pools with nodes are: {pools}.")
    named = [node for node in pool if options.node in (None, node["Name"])]
    if not named:
        hint = f"It has: {some(sorted({node['Name'] for node in pool}))}."
        raise Unsuitable("node", f"{where} has no node called {options.node}", hint)
    ready = list(filter(_is_ready, named))
    if not ready or (options.node and len(ready) > 1):
        which = f"exactly one ready node called {options.node}" if options.node else "a ready node"
        cause = f"{where} does not have {which} with the raw_exec driver; one may be unreachable"
        raise Unsuitable("node" if options.node else "node-pool", cause)
    return ready


def _is_ready(node: Json) -> bool:
    has_driver = (node["Drivers"] or {}).get("raw_exec", {}).get("Healthy")
    return bool(has_driver) and (node["Status"], node["SchedulingEligibility"]) == ("ready", "eligible")


def require_room(options: NomadOptions, jobs: Sequence[JobSpec]) -> None:
    """Raises if the jobs cannot fit. It counts what the nodes have in all, since other work may end."""
    nodes = ready_nodes(options)
    wanted = {"cpu": options.cpu, "memory": options.memory}
    for option, amount in wanted.items():
        if amount > (most := max(_capacity(node, option) for node in nodes)):
            unit = RESERVATIONS[option][2]
            raise Unsuitable(
                option, f"no node that can take its jobs has {amount} {unit}; the most is {most}"
            )
    room = sum(min(_capacity(node, option) // amount for option, amount in wanted.items()) for node in nodes)
    # Finite jobs can take turns, but an endless one never gives its place up.
    at_once = max(1, sum(job.endless for job in jobs))
    if at_once > room:
        each = f"{options.cpu} MHz and {options.memory} MiB"
        cause = f"its nodes have room for {plural(room, 'job')} of {each}, and it must run {at_once} at once"
        raise LyftError(cause, "Lower `cpu`, `memory` or `replicas`, or add nodes.")


def _capacity(node: Json, option: str) -> int:
    kind, amount, _ = RESERVATIONS[option]
    return int(node["NodeResources"][kind][amount] - node["ReservedResources"][kind][amount])
