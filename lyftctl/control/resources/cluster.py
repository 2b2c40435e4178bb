"""What a run keeps in one Nomad namespace."""

from collections.abc import Container
from typing import Any

from lyftctl.clients.nomad import Nomad
from lyftctl.control.cluster import nomad_jobs, specs
from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage.endpoints import Site
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned
from lyftctl.model.text import some


def _nomad(thing: Owned) -> Nomad:
    return Nomad(thing.options["address"], thing.options["namespace"], thing.options["token"])


class NomadJobs(Resource):
    """Jobs, their allocations and their variables."""

    def observe(self, site: Site, thing: Owned) -> list[str]:
        nomad, prefix = _nomad(thing), specs.prefix(site.run_id)
        allocations = self.allocations(site, thing)
        return [
            *(f"job {job['ID']}" for job in nomad.listing("jobs", prefix=prefix)),
            *(f"allocation {it['ID']} on {it['NodeName']}" for it in allocations),
            *(f"variable {it['Path']}" for it in nomad.listing("vars", prefix=specs.variable_path(prefix))),
        ]

    def allocations(self, site: Site, thing: Owned) -> list[dict[str, Any]]:
        """Raises if the node of any is unreachable."""
        nomad, mine = _nomad(thing), f'JobID matches "^{specs.prefix(site.run_id)}"'
        found = list(nomad.listing("allocations", filter=mine, task_states="false"))
        nomad_jobs.require_reachable(nomad, found)
        return found

    def remove(self, site: Site, thing: Owned) -> None:
        self.remove_others(site, thing, keep=())
        if left := self.observe(site, thing):
            raise LyftError(
                f"Nomad still lists {some(left, 3)}", "`nomad system gc` clears ended allocations."
            )

    def remove_others(self, site: Site, thing: Owned, keep: Container[str]) -> None:
        """`keep` holds the names of jobs."""
        nomad, prefix = _nomad(thing), specs.prefix(site.run_id)
        ids = {job["ID"] for job in nomad.listing("jobs", prefix=prefix)}
        ids |= {
            it["Path"].rpartition("/")[2] for it in nomad.listing("vars", prefix=specs.variable_path(prefix))
        }
        nomad_jobs.purge(nomad, sorted(id for id in ids if id.removeprefix(prefix) not in keep))
