"""create and plan under a confinement. A deployment's variables may lead elsewhere than its draft's did."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from lyftctl.control import catalog
from lyftctl.control.confinement import NO_RUN_YET, Confinement
from lyftctl.control.lifecycle import versions
from lyftctl.control.lifecycle.plan import plan_workflows, sealed
from lyftctl.control.statedb import State
from lyftctl.control.workflow import Inputs, Workflow
from lyftctl.control.workflow.snapshots import restore
from lyftctl.model.plan import Plan
from lyftctl.model.versions import Binding, Origin, Snapshot


def create(confinement: Confinement, workflow: str, number: int | None, inputs: Inputs) -> Binding:
    _checked(confinement, workflow, number, inputs, NO_RUN_YET)
    return versions.create(confinement.state, workflow, number, inputs)


def plan(confinement: Confinement, name: str, allowed: Sequence[str]) -> Plan:
    """Checks first, since planning looks at every path and daemon."""
    state, bound = State(confinement.state), versions.history(confinement.state, name)
    inputs, egress = Inputs(bound.prefix, bound.variables), confinement.settings().egress
    workflow, snapshot = _checked(confinement, bound.workflow, bound.version, inputs, bound.run_id)
    if workflow.egress == egress:
        return versions.plan_deployment(state.folder, name, allowed=allowed)
    # A version takes the settings of its own folder, and this one is in a subfolder.
    held = dataclasses.replace(workflow, egress=egress)
    (part,) = plan_workflows(state, state.deployments(), [(held, bound.run_id)], inputs)
    return sealed([replace(part, origin=Origin(snapshot, bound.variables))], allowed)


def _checked(
    confinement: Confinement, name: str, number: int | None, inputs: Inputs, run_id: str
) -> tuple[Workflow, Snapshot]:
    state = State(confinement.state)
    version = catalog.version(state, name, number)
    snapshot = catalog.snapshot(state, version)
    workflow = restore(snapshot, state.folder / version.base, inputs, run_id)
    confinement.check_workflow(workflow)
    return workflow, snapshot
