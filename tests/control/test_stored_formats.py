import subprocess

import pytest

from tests.support.project import REPOSITORY, lines


@pytest.mark.parametrize(
    "archive", sorted(REPOSITORY.glob("tests/fixtures/format-?.tar.gz")), ids=lambda it: it.name
)
def test_what_an_earlier_version_wrote_is_carried_on_whole(project, archive):
    subprocess.run(["tar", "-xzf", archive, "-C", project.root], check=True)
    ledger = project.status().ledger
    assert (ledger.read, ledger.pending, ledger.dead_letters) == (4, 2, 1)
    assert project.dead_letters()[0].raw == "not json"
    assert "start job read" in project.run("journal").text
    project.append("in.jsonl", lines("e4"))
    project.run("apply", "update.plan")
    expected = [{"id": f"e{n}", "n": n} for n in (1, 2, 3)] + [{"id": "e4", "n": 4, "updated": True}]
    assert project.events() == expected
    project.run("rollback", "--auto-approve")
    project.destroy("--discard-undelivered")
    assert not (project / "out").exists()
