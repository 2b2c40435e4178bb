import pytest

from lyftctl.engine.runtime.footprint import fitted
from lyftctl.model.manifest import JobSpec, Placement


@pytest.mark.parametrize(
    ("memory", "table", "asked", "workers"),
    [(192, 0, 8, 1), (512, 0, 8, 7), (512, 0, 2, 2), (512, 4_000_000, 8, 2), (512, 40_000_000, 8, 1)],
)
def test_workers_fit_the_reservation(memory, table, asked, workers):
    placement = Placement("any", {}, memory=memory)
    assert fitted(asked, JobSpec("job", [], files={"table.csv": "x" * table}, placement=placement)) == workers
