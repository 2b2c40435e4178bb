"""What a plan to destroy a deployment will remove and keep."""

from lyftctl.model.plan import DeploymentPlan
from lyftctl.views.changes import changes
from lyftctl.views.lines import Lines, paragraphs, section, table


def preview(plan: DeploymentPlan, verbose: bool) -> Lines:
    # In a plan's teardown, `shareable` marks what was there before the deployment.
    kept = ((thing.kind, thing.address) for thing in plan.teardown if thing.retain or thing.shareable)
    return paragraphs(
        [section("Changes", changes(plan.changes, graphed=False)), section("Kept", table(kept))]
    )
