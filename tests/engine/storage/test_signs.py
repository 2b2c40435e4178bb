"""Two states that want one place."""

import shutil
import signal
from pathlib import Path

import pytest

from lyftctl.engine.storage.file_signs import sign_of
from lyftctl.engine.storage.signs import Owner
from tests.support.project import edge, eventually, lines, to_file


def apply_from(project, state, *args, **options):
    return project.run("--state", state, "apply", "--auto-approve", *args, **options)


def destroy_from(project, state):
    project.run("--state", state, "destroy", "--auto-approve")


@pytest.mark.parametrize(
    ("output", "one_plan"),
    [(to_file(), False), (to_file(existing="append"), False), (to_file(), True), (edge("out/store"), True)],
)
def test_of_two_states_that_both_found_the_place_free_one_is_refused(project, output, one_plan):
    project.write("in.jsonl", lines("e1", "e2"))
    project.copy_flow(output=output)
    project.run("plan", "--out", "plan")
    what = ["plan"] if one_plan else []
    # This leaves the first state where a race would: it has looked and recorded, but has made nothing.
    project.arm("before-create-checkpoints")
    apply_from(project, "slow", *what, code=-signal.SIGKILL)
    apply_from(project, "fast", *what)
    made = {name: data for name, data in project.tree().items() if name.startswith("out")}
    for _ in range(2):
        assert "another state" in " ".join(project.run("--state", "slow", "start", code=1).text.split())
    destroy_from(project, "slow")
    assert {name: data for name, data in project.tree().items() if name.startswith("out")} == made
    project.run("--state", "fast", "verify", "--strict")


def test_a_claim_waits_for_one_that_is_under_way(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(output=to_file("events.jsonl"))
    sign = sign_of(project / "events.jsonl")
    with sign.locked():
        applying = project.spawn("apply", "--auto-approve")
        eventually(lambda: f"-> FLOCK  ADVISORY  WRITE {applying.pid} " in Path("/proc/locks").read_text())
        sign.write({}, Owner("other", "elsewhere", "/state/runs/other"))
        project.write("events.jsonl", "")
    assert "another state" in " ".join(applying.communicate()[1].split()) and applying.returncode == 1
    project.destroy()
    assert (project / "events.jsonl").read_text() == "" and sign.owner().run_id == "other"


def test_an_empty_file_that_a_crash_left_stays_with_the_state_that_made_it(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(output=to_file(existing="append"))
    project.arm("after-file-create")
    apply_from(project, "first", code=-signal.SIGKILL)
    assert "another state" in " ".join(apply_from(project, "second", code=1).text.split())
    apply_from(project, "first")
    assert project.ids() == ["e1"]


@pytest.mark.parametrize("existing", ["refuse", "append"])
def test_a_claim_does_not_outlive_both_its_state_and_its_use(project, existing):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(output=to_file(existing=existing))
    project.apply()
    shutil.rmtree(project / "state")
    if existing == "refuse":
        (project / "out/events.jsonl").unlink()
    project.apply()
    assert project.ids() == ["e1"] * (2 if existing == "append" else 1)
    project.destroy()
    assert not list((project / "out").glob(".*"))
