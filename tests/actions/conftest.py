from copy import deepcopy

import pytest

from lyftctl.model.ledger import Origin
from lyftctl.registry import ACTIONS, to_spec
from lyftctl.sdk.batch import Batch, Rows
from lyftctl.sdk.step_context import StepContext


@pytest.fixture
def act():
    """Runs an action as a job would, from its spec, and checks that it changed no event in place."""

    def run(kind, options, *events, state=None):
        action = ACTIONS.load(to_spec(kind, ACTIONS.model(kind).model_validate(options)))
        before, rows = deepcopy(events), list(range(len(events)))
        table = Rows("run", Origin("input", "path", "1"), [b""] * len(events), list(events), rows)
        transform = action.build(StepContext(state={} if state is None else state))
        outcomes = transform(Batch(list(events), rows, table))
        assert events == before
        return outcomes

    return run
