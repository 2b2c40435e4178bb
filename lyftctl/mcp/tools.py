"""The tools. Each method's docstring and arguments are what an assistant is shown."""

from functools import cache
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from pydantic import Field

from lyftctl.control.applying import apply as applying
from lyftctl.control.authoring import confined_versions
from lyftctl.control.authoring.confinement import OUTSIDE, Confinement
from lyftctl.control.authoring.preview import preview
from lyftctl.control.checking import audit, verify
from lyftctl.control.checking import status as observe
from lyftctl.control.planning import plan as planning
from lyftctl.control.versions import commands as versions
from lyftctl.control.workflow import Inputs, Reader, Workflow
from lyftctl.control.workflow.json_schema import workflow_schema
from lyftctl.mcp.withholding import without_file_texts
from lyftctl.model import consents
from lyftctl.model.errors import LyftError, Problem
from lyftctl.model.plan import Plan
from lyftctl.state.folder import State
from lyftctl.views import plan as view

Answer = dict[str, Any]
KEPT_PLANS = 32
UNNAMED = "workflow.lyft.yaml"

Text = Annotated[str | None, Field(description="The workflow, in YAML.")]
File = Annotated[
    str | None,
    Field(description="A workflow file under the root. With `text`: where its relative paths start from."),
]
Prefix = Annotated[str, Field(description="Goes in front of the deployment's name.")]
Variables = Annotated[dict[str, Any] | None, Field(description="Values for `{{ name }}`.")]
NameOrAll = Annotated[str | None, Field(description="The deployment. Default: all.")]
Discard = Annotated[bool, Field(description="Allow the loss of events that were not delivered.")]
Accept = Annotated[bool, Field(description="Record that output which is missing is meant to be gone.")]
Strict = Annotated[bool, Field(description="Also fail the audit on whatever is kept.")]


class Tools:
    def __init__(self, confinement: Confinement) -> None:
        self._confinement, self._state = confinement, confinement.state
        self._shown: dict[tuple[str, str], Plan] = {}
        """By the tool that may carry it out, and its digest."""
        self._showing = Lock()
        self._loading = Lock()
        """The parsers and sandboxes that check a workflow are shared, and calls come in threads."""

    def schema(self) -> Answer:
        """The JSON Schema of a workflow, with every component's options."""
        with self._loading:
            return {"schema": workflow_schema()}

    def validate(
        self, text: Text = None, path: File = None, prefix: Prefix = "", variables: Variables = None
    ) -> Answer:
        """Report every error in a workflow, each with its line. Give `text` or `path`."""
        workflow = self._load(*self._source(text, path), Inputs(prefix, variables or {}))
        return {"workflow": workflow.name, "steps": list(workflow.steps)}

    def preview(
        self, text: Text = None, path: File = None, prefix: Prefix = "", variables: Variables = None
    ) -> Answer:
        """What a workflow would do: canonical fields, routing decisions, transports, placement, storage
        boundaries, expected arithmetic, proposed writes and cleanup identities. Give `text` or `path`."""
        return {"preview": preview(self._load(*self._source(text, path), Inputs(prefix, variables or {})))}

    def status(self, name: NameOrAll = None) -> Answer:
        """Each deployment's jobs and ledger."""
        return {"deployments": observe.status(State(self._state), name)}

    def journal(self, name: NameOrAll = None) -> Answer:
        """What each apply and destroy did."""
        return {"operations": observe.journal(State(self._state), name)}

    def verify(
        self,
        name: str | None = None,
        strict: Annotated[bool, Field(description="Also fail on whatever is unchecked.")] = False,
    ) -> Answer:
        """Check that the ledger balances, and that the outputs agree with it and with `expect`."""
        found = verify.verify(State(self._state), name, strict)
        return {"ok": found.ok, "verification": found}

    def cleanup_preview(
        self,
        name: str,
        discard_undelivered: Discard = False,
        accept_missing: Accept = False,
        purge: Annotated[
            bool,
            Field(description="Also remove outputs that are retained, were changed or are the only copy."),
        ] = False,
    ) -> Answer:
        """What destroying a deployment would remove, keep and hold back. `destroy` takes the digest."""
        allowed = consents.given(
            discard_undelivered=discard_undelivered, accept_missing=accept_missing, purge=purge
        )
        return self._show("destroy", planning.plan_destroy(State(self._state), name, allowed=allowed))

    def audit(self, name: NameOrAll = None, strict: Strict = False) -> Answer:
        """Look afresh at what is left of a deployment. It passes only after destroy."""
        audits = audit.audit(State(self._state), name, strict)
        return {"ok": all(it.ok for it in audits), "audits": audits}

    def upsert(
        self, text: Text = None, path: File = None, prefix: Prefix = "", variables: Variables = None
    ) -> Answer:
        """Save a workflow as a draft, in place of any earlier draft. Give `text` or `path`."""
        (file, read), inputs = self._source(text, path), Inputs(prefix, variables or {})
        read = cache(read)  # so that what is saved is what was checked
        self._load(file, read, inputs)
        with self._loading:
            return {"workflow": versions.upsert(State(self._state), file, inputs, read).workflow}

    def publish(self, workflow: str) -> Answer:
        """Make a workflow's draft an immutable version."""
        with self._loading:
            return {"workflow": workflow, "number": versions.publish(State(self._state), workflow).number}

    def create(
        self, workflow: str, version: int | None = None, prefix: Prefix = "", variables: Variables = None
    ) -> Answer:
        """Bind a deployment to a published version, by default the latest. Nothing runs yet."""
        inputs = Inputs(prefix, variables or {})
        with self._loading:
            return {"name": confined_versions.create(self._confinement, workflow, version, inputs).name}

    def plan(
        self,
        name: str,
        allow_reprocess: Annotated[bool, Field(description="Allow re-reading or skipping events.")] = False,
        discard_undelivered: Discard = False,
        accept_missing: Accept = False,
    ) -> Answer:
        """What applying a deployment would change. Have the user review it; `apply` takes the digest."""
        allowed = consents.given(
            allow_reprocess=allow_reprocess,
            discard_undelivered=discard_undelivered,
            accept_missing=accept_missing,
        )
        with self._loading:
            made = confined_versions.plan(self._confinement, name, allowed)
        return self._show("apply", made)

    def apply(
        self,
        digest: str,
        detach: Annotated[bool, Field(description="Start the jobs, and do not wait.")] = False,
        timeout: Annotated[float, Field(gt=0, description="Seconds to wait. The jobs stay up.")] = 300,
    ) -> Answer:
        """Carry out a plan that `plan` showed: make its changes, run the jobs and verify the result."""
        return self._carry_out(self._recall("apply", digest, "plan"), detach, timeout)

    def destroy(self, digest: str, strict: Strict = False) -> Answer:
        """Remove what `cleanup_preview` showed, then audit. It cannot be undone."""
        return self._carry_out(self._recall("destroy", digest, "cleanup_preview"), strict=strict)

    def _source(self, text: str | None, path: str | None) -> tuple[Path, Reader]:
        if text is None and path is None:
            raise LyftError("give the workflow as `text` or as `path`")
        return self._confinement.source(path or UNNAMED, text)

    def _load(self, file: Path, read: Reader, inputs: Inputs) -> Workflow:
        with self._loading:
            return self._confinement.load(file, inputs, read)

    def _check(self, plan: Plan) -> None:
        with self._loading:
            self._confinement.check_plan(plan)
        fates = (fate for part in plan.deployments for fate in part.fates)
        for trace in (it for fate in fates for it in fate.taken):
            if not Path(trace.path).is_relative_to(self._confinement.root):
                raise LyftError(
                    f"a purge would remove {trace.path}, which {OUTSIDE}", "Use the command line."
                )

    def _show(self, tool: str, plan: Plan) -> Answer:
        self._check(plan)
        with self._showing:
            self._shown[tool, plan.digest] = plan
            if len(self._shown) > KEPT_PLANS:
                del self._shown[next(iter(self._shown))]
        document = view.document(without_file_texts(plan))
        return {"digest": plan.digest, "missing_consents": plan.missing_consents([]), **document}

    def _recall(self, tool: str, digest: str, shown_by: str) -> Plan:
        if (plan := self._shown.get((tool, digest))) is None:
            raise LyftError(f"`{shown_by}` has shown no plan with this digest", f"Call `{shown_by}` again.")
        if unmet := plan.missing_consents([]):
            hint = f"If the user agrees, call `{shown_by}` again with `{{}}`."
            raise LyftError([Problem(it.message, hint=hint.format(_argument(it.flag))) for it in unmet])
        return plan

    def _carry_out(
        self, plan: Plan, detach: bool = False, timeout: float | None = None, strict: bool = False
    ) -> Answer:
        self._check(plan)
        outcomes = applying.apply(
            State(self._state), plan, detach=detach, timeout=timeout, strict=strict
        ).outcomes
        return {"ok": all(it.ok for it in outcomes), "outcomes": outcomes}


def _argument(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
