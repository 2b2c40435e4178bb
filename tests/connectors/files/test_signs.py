"""Two states that want one place."""

import shutil
import signal
from pathlib import Path

import pytest

from lyftctl.connectors.files.writing.signs import sign_of
from lyftctl.sdk.run_store import Owner
from tests.support.project import Project, edge, eventually, files, lines, to_file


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


@pytest.mark.parametrize("kind", ["store", "edge"])
def test_a_copy_of_the_checkout_leaves_a_folder_outside_it_to_the_original(project, tmp_path, kind):
    def refused(copy, original, *command, code=1):
        return f"another state ({original.root}/state/" in " ".join(
            copy.run(*command, code=code).text.split()
        )

    outside = tmp_path / "outside"
    project.write("in.jsonl", lines("e1"))
    if kind == "store":
        project.copy_flow(files(follow=True), output=edge(str(outside), retain=False))
    else:
        project.edge_flow(files(follow=True), transport=edge(str(outside)))
    project.apply()
    eventually(lambda: project.status().ledger.delivered == 1 and not list(outside.glob("*.seg")))
    project.kill_jobs()  # so that the copy has jobs to recover
    job = "copy" if kind == "store" else "read"
    (outside / f".{project.status().run_id}-{1:020}.{job}.staged").touch()
    before = set(outside.iterdir())
    copy = Project(shutil.copytree(project.root, tmp_path / "copy"))
    assert refused(copy, project, "apply", "--auto-approve") and refused(copy, project, "start")
    assert refused(copy, project, "status", "--check", code=3)
    copy.destroy(code=1)
    assert set(outside.iterdir()) == before

    moved = Project(project.root.rename(tmp_path / "moved"))
    try:
        moved.append("in.jsonl", lines("e2"))
        moved.apply()
        eventually(lambda: moved.status().ledger.delivered == 2)
        moved.run("stop")
        assert refused(Project(shutil.copytree(moved.root, tmp_path / "second")), moved, "plan")
        moved.destroy()
        assert not outside.exists()
    finally:
        moved.close()


def test_a_copy_of_the_checkout_leaves_a_file_outside_it_to_the_original(project, tmp_path):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(output=to_file(str(tmp_path / "events.jsonl")))
    project.apply()
    copy = Project(shutil.copytree(project.root, tmp_path / "copy"))
    copy.append("in.jsonl", lines("e2"))
    assert "another state" in " ".join(copy.apply(code=1).text.split())
    copy.destroy(code=None)
    assert project.ids(tmp_path / "events.jsonl") == ["e1"]
    moved = Project(project.root.rename(tmp_path / "moved"))
    moved.append("in.jsonl", lines("e3"))
    moved.apply()
    assert moved.ids(tmp_path / "events.jsonl") == ["e1", "e3"]
