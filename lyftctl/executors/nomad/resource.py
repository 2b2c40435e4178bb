"""What a run keeps in one Nomad namespace."""

from collections.abc import Container

from lyftctl.engine.runtime.job_files import RAN_ON
from lyftctl.executors.nomad import holdings, identity, jobs, proof_files, specs
from lyftctl.executors.nomad.client import Nomad
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned
from lyftctl.model.text import some
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.resource import Resource, Role
from lyftctl.sdk.site import Site


def nomad_of(thing: Owned) -> Nomad:
    options = thing.options
    return Nomad(options["address"], options["namespace"], options["token"], options.get("tls"))


class NomadJobs(Resource):
    """Jobs, their allocations and their variables, and the files of a storage proof."""

    role = Role.JOBS

    def claim(self, commit: Commit) -> None:
        identity.record(self.site, nomad_of(self.thing), commit)

    def warnings(self) -> list[str]:
        doubt = identity.doubt(self.site, nomad_of(self.thing))
        return [doubt] if doubt else []

    def observe(self) -> list[str]:
        """What is seen is there, whatever else is hidden. But to see nothing takes a full view."""
        nomad = nomad_of(self.thing)
        found = holdings.find(self.site, nomad)
        if addresses := found.addresses() + proof_files.left(self.site):
            return addresses
        if found.denials:
            raise found.denials[0]
        if doubt := identity.doubt(self.site, nomad):
            raise LyftError(doubt)
        # A node deletes the folder of an allocation that Nomad has collected only once it hears of that.
        jobs.require_answers(nomad, self.site.progress.marks(DEPLOYMENT, RAN_ON, bool))
        return []

    def is_removable(self) -> bool:
        """A token may be able to delete a variable that it cannot see."""
        return True

    def remove(self) -> None:
        nomad, prefix = nomad_of(self.thing), specs.prefix(self.site.run_id)
        found = holdings.find(self.site, nomad)
        names = holdings.own_names(self.site, found)
        try:  # the secrets first, and the jobs even if those must stay
            _delete_variables(self.site, nomad, names if found.denials else names & found.variables.keys())
        finally:
            jobs.purge(nomad, [prefix + name for name in sorted(names)])
            for address in proof_files.left(self.site):
                (self.site.base / address).unlink(missing_ok=True)
        if left := holdings.find(self.site, nomad).addresses():
            raise LyftError(
                f"Nomad still has {some(left, 3)}",
                "Remove what lyftctl did not make. `nomad system gc` clears ended allocations.",
            )

    def remove_others(self, keep: Container[str]) -> None:
        """`keep` holds the names of the jobs that belong at this address."""
        nomad, prefix = nomad_of(self.thing), specs.prefix(self.site.run_id)
        found = holdings.find(self.site, nomad)
        elsewhere = {
            name
            for name, job in found.jobs.items()
            if (job["Meta"] or {}).get(specs.SUBMITTED_AT, nomad.address) != nomad.address
        }
        names = {name for name in holdings.own_names(self.site, found) - elsewhere if name not in keep}
        jobs.purge(nomad, [prefix + name for name in sorted(names & found.jobs.keys())])
        _delete_variables(self.site, nomad, names & found.variables.keys())


def _delete_variables(site: Site, nomad: Nomad, names: set[str]) -> None:
    for name in sorted(names):
        nomad.delete(f"var/{specs.variable_path(specs.prefix(site.run_id) + name)}")
