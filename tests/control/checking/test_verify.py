import shutil

import pytest

from tests.support.project import edge, eventually, files, lines, to_file

CHANGES = {
    "missing: e2": lines("e1", "e3"),
    "repeated: e2": lines("e1", "e2", "e2", "e3"),
    "altered: e2": lines("e1") + '{"id":"e2","x":1}\n' + lines("e3"),
    "never written: e9": lines("e1", "e2", "e3", "e9"),
}


def test_a_changed_line_fails_verify_and_is_named(project):
    project.write("in.jsonl", lines("e1", "e2", "e3"))
    project.copy_flow(expect={"id": "id"})
    project.apply()
    for said, content in CHANGES.items():
        project.write("out/events.jsonl", content)
        assert said in project.run("verify", code=3).text
    project.write("out/events.jsonl", lines("e1", "e2", "e3"))
    project.run("verify")


def test_a_changed_byte_fails_verify_without_any_expect(project):
    project.write("in.jsonl", lines("e1", "e2"))
    project.copy_flow()
    project.apply()
    project.write("out/events.jsonl", lines("e1", "e7"))
    assert "out/events.jsonl is not what was written" in project.run("verify", code=3).text
    (project / "out/events.jsonl").unlink()
    assert "is missing" in project.run("verify", code=3).text


def test_a_store_is_checked_segment_by_segment(project):
    project.write("in.jsonl", lines("e1", "e2"))
    project.copy_flow(output=edge("out/store"), expect={"id": "id"})
    project.apply()
    project.append("in.jsonl", lines("e3"))
    project.apply()
    first, second = sorted((project / "out/store").glob("*.jsonl"))
    assert (first.read_text(), second.read_text()) == (lines("e1", "e2"), lines("e3"))
    second.write_text(lines("e4"))
    assert "missing: e3" in project.run("verify", code=3).text
    first.unlink()
    assert "missing: e1, e2, e3" in project.run("verify", code=3).text


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"inputs": 4}, "3 events, but 4 expected"),
        ({"outputs": {"kept": 3}}, "2 events, but 3 expected"),
        ({"id": "id", "outputs": {"kept": {"ids": ["e1", "e2"]}}}, "missing: e2; unexpected: e3"),
        ({"id": "id", "partition": ["kept", "all"]}, "in more than one: e1, e3"),
        ({"id": "id", "partition": ["kept", "none"]}, "in none: e2"),
    ],
)
def test_an_unmet_expectation_fails_apply(project, expect, said):
    project.write("in.jsonl", lines("e1", "e2", "e3"))
    steps = {"read": {"input": files()}}
    for name, keep in {"kept": 'id ~= "e2"', "all": "true", "none": "false"}.items():
        actions = [{"filter": {"how": {"expression": keep}}}]
        steps[name] = {"from": "read", "actions": actions, "output": to_file(f"out/{name}.jsonl")}
    project.workflow(steps, expect=expect)
    assert said in project.apply(code=3).text


def test_dead_letters_fail_verify_until_they_are_written_off(project):
    project.write("in.jsonl", lines("e1") + "{oops\n" + lines("e3"))
    project.copy_flow()
    project.apply(code=3)
    assert project.ids() == ["e1", "e3"]
    assert "{oops" in project.run("dead-letters", "list").text
    assert "dead letter" in project.destroy(code=1).text
    project.run("status", "--check", code=3)
    project.run("dead-letters", "discard", "--auto-approve")
    project.run("verify")
    assert (project.status().ledger.dropped, project.status().ledger.unexplained) == (1, 0)


def test_a_missing_state_or_name_is_never_all_clean(project):
    for command in ("verify", "audit", "destroy"):
        assert "no state" in project.run(command, code=1).text
    project.destroy("--if-exists")
    assert project.tree() == {}


def test_a_file_that_is_no_longer_written_may_be_deleted(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow()
    project.apply()
    project.copy_flow(output=to_file("out/new.jsonl"))
    project.apply()
    (project / "out/events.jsonl").unlink()
    assert "1 event in files that are gone" in project.run("verify").text


def test_counts_go_on_when_an_output_becomes_one_that_cannot_be_read_back(project):
    project.write("in.jsonl", lines("e1", "e2"))
    project.copy_flow()
    project.apply()
    project.append("in.jsonl", lines("e3"))
    project.copy_flow(output={"print": {}}, expect={"outputs": {"copy": 3}})
    assert "1 event delivered; unproven" in project.apply().text


def test_an_endless_job_passes_only_while_it_runs_with_nothing_unread(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(files(follow=True))
    project.apply()
    eventually(lambda: project.run("verify", "--strict", code=None).returncode == 0)
    project.append("in.jsonl", '{"id":')
    assert "6 bytes of input unread" in project.run("verify", "--strict", code=3).text
    project.run("stop")
    assert "it is stopped" in project.run("verify", "--strict", code=3).text
    project.run("verify")
    project.append("out/events.jsonl", lines("stray"))
    project.run("start")
    project.wait_for("copy", "blocked")
    assert "is not what was written" in project.run("verify", code=3).text


def test_a_lost_run_folder_is_damage_and_its_jobs_can_still_be_stopped(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(files(follow=True))
    project.apply()
    # It is moved first, since the job would make new files in a folder that is half removed.
    shutil.rmtree((project / "state/runs").rename(project / "doomed"))
    said = " ".join(project.run("status", "--check", code=3).text.split())
    assert "the state is damaged" in said and "Restore it from a backup" in said
    assert "lyftctl start" not in said and "0 read" not in said
    project.run("stop")
    assert not project.processes()
