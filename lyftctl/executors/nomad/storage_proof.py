"""Proves that a path is the same storage on every host that uses it. The same text proves nothing."""

import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lyftctl.executors.nomad import proof_files, specs
from lyftctl.executors.nomad.jobs import LIVE, connect, purge
from lyftctl.executors.nomad.nodes import ready_nodes
from lyftctl.executors.nomad.proof_files import HERE
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Manifest, Placement
from lyftctl.model.text import some
from lyftctl.registry import resource_of, role_of
from lyftctl.sdk.resource import Role
from lyftctl.sdk.site import Site

ERRAND_SECONDS = 60
# Each gets the folder, the start of the files' names, the nonce, and then the hosts that wrote one.
WRITE = 'mkdir -p "$1" && printf %s "$3" > "$1/$2$NODE"'
READ = """folder=$1 name=$2 nonce=$3; shift 3
for host in "$@"; do [ "$(cat "$folder/$name$host")" = "$nonce" ] || exit 1; done"""
CLEAN = 'rm -f "$1/$2$NODE"'


@dataclass
class Users:
    """Of one folder, apart from this machine, which always takes part: it verifies and destroys."""

    writers: set[Placement] = field(default_factory=set)
    readers: set[Placement] = field(default_factory=set)


def shared_folders(site: Site, manifest: Manifest) -> dict[Path, Users]:
    found: dict[Path, Users] = defaultdict(Users)
    for job in manifest.jobs:
        own, fed = {step.name for step in job.steps}, {edge.step for edge in job.edges}
        for thing in manifest.owned if job.placement else ():
            folder = resource_of(site, thing).folder
            if folder and job.placement and thing.step in own:
                (found[folder].readers if role_of(thing) is Role.EDGE else found[folder].writers).add(
                    job.placement
                )
            elif folder and job.placement and role_of(thing) is Role.EDGE and thing.step in fed:
                found[folder].writers.add(job.placement)
    return found


def prove(site: Site, folder: Path, users: Users) -> None:
    """Each writer's node leaves a nonce, which this machine and each reader's node must find."""
    name, nonce = proof_files.prefix(site), secrets.token_hex(16)
    arguments, mine = [str(folder), name, nonce], folder / f"{name}{HERE}"
    proof_files.announce(site, folder)
    try:
        mine.write_text(nonce)
        written, failed = _errand(site, users.writers, WRITE, arguments)
        if failed:
            raise LyftError(f"the storage proof failed: {some(failed.values())} cannot write to {folder}")
        unseen = [node for id, node in written.items() if _content(folder / f"{name}{id}") != nonce]
        _, blind = _errand(site, users.readers, READ, [*arguments, *(written or [HERE])])
        if blind or unseen:
            writers = some(written.values() if blind else unseen) or "this machine"
            raise LyftError(
                f"the storage proof failed: {folder} is not shared storage. What {writers} wrote there "
                f"cannot be read from {some(blind.values()) or 'this machine'}, though the path is the same",
                "Mount one file system at that path on each of them and on this machine, or use `s3`.",
            )
    finally:
        for path in proof_files.inside(site, folder):
            path.unlink()
        if sys.exception():  # some may be where we cannot see them
            with suppress(LyftError):
                _errand(site, users.writers, CLEAN, arguments)


def _content(path: Path) -> str | None:
    with suppress(FileNotFoundError):
        return path.read_text()
    return None


def _errand(
    site: Site, groups: Iterable[Placement], script: str, arguments: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The names of the nodes on which it succeeded, and of those on which it failed, by id."""
    outcomes: dict[bool, dict[str, str]] = {True: {}, False: {}}
    for placement in groups:
        nomad, id = connect(placement), specs.prefix(site.run_id) + specs.ERRAND + secrets.token_hex(4)
        wanted = {node["ID"]: node["Name"] for node in ready_nodes(placement)}
        deadline = time.monotonic() + ERRAND_SECONDS
        nomad.put("jobs", {"Job": specs.errand_spec(id, placement, script, arguments)})
        try:
            while wanted:
                if time.monotonic() > deadline:
                    raise LyftError(f"the storage proof could not be run on {some(wanted.values())}")
                time.sleep(0.1)
                for it in nomad.get(f"job/{id}/allocations") or ():
                    if it["ClientStatus"] not in LIVE and it["NodeID"] in wanted:
                        outcomes[it["ClientStatus"] == "complete"][it["NodeID"]] = wanted.pop(it["NodeID"])
        finally:
            purge(nomad, [id])
    return outcomes[True], outcomes[False]
