"""Tries each thing that a group's token will have to do, in a way that changes nothing."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from lyftctl.executors.interface import Unsuitable
from lyftctl.executors.nomad import specs
from lyftctl.executors.nomad.client import Denied, Nomad
from lyftctl.executors.nomad.options import NomadOptions
from lyftctl.model.errors import Problem


def require(options: NomadOptions, run_id: str) -> None:
    """Raises Denied with every capability that the token lacks."""
    nomad, id = options.connect(), specs.prefix(run_id) + specs.UNUSED
    if nomad.get(f"namespace/{options.namespace}") is None:
        cause = f"Nomad at {options.address} has no namespace {options.namespace}"
        raise Unsuitable("namespace", cause, f"Make it with `nomad namespace apply {options.namespace}`.")
    variable = specs.variable_path(id)
    errand = specs.errand_spec(id, options, "", []) | {"NodePool": "default"}  # which always exists
    probes: list[Callable[[], object]] = [
        lambda: nomad.get("jobs", prefix=id),
        lambda: nomad.get(f"job/{id}"),
        lambda: nomad.put(f"job/{id}/plan", {"Job": errand}),
        lambda: _require_read_fs(nomad),
        lambda: nomad.get(f"var/{variable}"),
        lambda: nomad.rehearse("PUT", variable),
        lambda: nomad.rehearse("DELETE", variable),
        lambda: nomad.get("nodes", per_page=1),
    ]
    problems: list[Problem] = []
    for probe in probes:
        try:
            probe()
        except Denied as error:
            problems += error.problems
    if problems:
        raise Denied(problems)


def _require_read_fs(nomad: Nomad) -> None:
    """Nomad checks this only against an allocation that exists, so the token's policies are read."""
    token = nomad.get("acl/token/self")
    if token["Type"] == "management" or token["AccessorID"] == "acls-disabled":
        return
    policies = [nomad.get(f"acl/policy/{it['Name']}") for it in nomad.listing("acl/policies")]
    rules = [rule for it in policies if it for rule in (it.get("RulesJSON") or {}).get("Namespaces") or ()]
    matching = [rule for rule in rules if fnmatchcase(nomad.namespace, rule["Name"])]
    if not matching:  # its policies are not shown, as for a workload identity; a read will tell
        return
    # Only the closest rules count: those that name the namespace, or else the longest patterns.
    closest = max(len(rule["Name"].replace("*", "")) for rule in matching)
    counted = (rule for rule in matching if len(rule["Name"].replace("*", "")) == closest)
    if not any("read-fs" in (rule["Capabilities"] or ()) for rule in counted):
        raise nomad.denied("GET", "client/fs/stat")
