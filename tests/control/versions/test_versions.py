import shutil
import threading

import pytest

from lyftctl.control import versions
from lyftctl.control.planning import plan_file
from lyftctl.control.workflow import Inputs
from lyftctl.model.errors import LyftError
from lyftctl.state.opening import open_state
from tests.support.project import Project, eventually, files, lines, numbered, to_file


def tagging(tag):
    return [{"add": {"output-fields": {"tag": tag}}}]


def found(project):
    (audit,) = project.json("audit")["audits"]
    return {it["kind"]: it["state"] for it in audit["findings"]}


def test_the_long_way_runs_the_published_text_and_leaves_no_residue(project):
    project.write("in.jsonl", lines("a"))
    file = project.copy_flow()
    project.run("workflow", "upsert", file)
    file.unlink()
    assert [project.json("workflow", "publish", "flow")["published"]["number"] for _ in "12"] == [1, 1]
    project.run("deployment", "create", "flow")
    plan = versions.plan_deployment(open_state(project / "state"), "flow")
    plan_file.save(plan, project / "plan.json")
    project.run("apply", "plan.json")
    assert project.ids() == ["a"]
    assert "in use by flow" in project.run("workflow", "remove", "flow", code=1).text
    assert "in.jsonl" in project.run("workflow", "show", "flow", "--version", 1).text
    said = project.destroy().text
    assert all(f"- {it}" in said for it in ("binding flow", "version flow@1", "draft flow"))
    assert set(found(project).values()) == {"gone"}
    assert versions.listed(open_state(project / "state")) == []


def test_deployments_that_were_never_applied_share_a_version_until_the_last_is_destroyed(project):
    state = project / "state"
    versions.upsert(open_state(state), project.copy_flow())
    versions.publish(open_state(state), "flow")
    for prefix in ("a-", "b-"):
        versions.create(open_state(state), "flow", inputs=Inputs(prefix))
    assert [project.status(it).phase for it in (None, "b-flow")] == ["not applied"] * 2
    assert "created, but not yet applied" in project.run("start", "b-flow", code=1).text
    assert "a-flow will be destroyed" in project.run("plan", "--destroy", "--prefix", "a-").text
    assert "- version" not in project.destroy("a-flow").text
    assert [it.used_by for it in versions.listed(open_state(state))] == [["b-flow"], []]
    assert "- version flow@1" in project.destroy("b-flow").text
    assert versions.listed(open_state(state)) == []
    project.run("audit")


def test_rollback_restores_variables_and_step_names_without_the_source_in_a_moved_checkout(project):
    project.write("in.jsonl", lines("a"))
    step = {"input": files(), "actions": tagging("{{ tag }}"), "output": to_file()}
    project.workflow({"old": step}, context={"tag": "default"})
    project.apply("--var", "tag=first")
    file = project.workflow({"new": step | {"moved-from": "old"}}, context={"tag": "default"})
    project.apply("--var", "tag=second")
    file.unlink()
    moved = Project(shutil.move(project.root, project.root.with_name("moved")))
    project.root.mkdir()
    moved.append("in.jsonl", lines("b"))
    assert "--auto-approve" in moved.run("rollback", code=1).text
    moved.run("rollback", "--auto-approve")
    assert moved.events() == [{"id": "a", "tag": "first"}, {"id": "b", "tag": "first"}]
    assert [it["version"] for it in moved.json("history")["history"]] == [1, 2, 1]


def test_a_version_obeys_the_egress_list_that_is_on_disk_now(project):
    state = project / "state"
    project.write("in.jsonl", lines("a"))
    project.write("lyftctl.yaml", "egress: ['127.0.0.1:9']")
    versions.upsert(
        open_state(state), project.copy_flow(output={"http-post": {"url": "http://127.0.0.1:9/"}})
    )
    versions.publish(open_state(state), "flow")
    versions.create(open_state(state), "flow")
    project.write("lyftctl.yaml", "egress: []")
    with pytest.raises(LyftError, match="egress"):
        versions.plan_deployment(open_state(state), "flow")


def test_a_rollback_under_load_loses_and_repeats_nothing(project):
    project.write("in.jsonl", "")
    sent, enough = [], threading.Event()

    def feed():
        while not enough.wait(0.005):
            sent.extend(batch := numbered(50, len(sent) + 1))
            project.append("in.jsonl", lines(*batch))

    def arrives(tag):
        eventually(lambda: [it["tag"] for it in project.events()[-1:]] == [tag])

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        for tag in ("one", "two"):
            project.edge_flow(files(follow=True), actions=tagging(tag))
            project.apply()
            arrives(tag)
        project.run("rollback", "--to", 1, "--auto-approve")
        arrives("one")
    finally:
        enough.set()
        feeder.join()
    eventually(lambda: project.ids()[-1] == sent[-1])
    assert project.ids() == sent
