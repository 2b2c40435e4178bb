import getpass
import os

from lyftctl.state import journal_tables
from lyftctl.state.opening import open_state
from tests.support.project import lines


def operations(project, *name):
    return project.json("journal", *name)["operations"]


def test_each_operation_says_who_ran_it_where_and_with_which_consents(project):
    project.write("in.jsonl", lines("a") + "not json\n")
    project.copy_flow()
    project.env = {name: value for name, value in project.env.items() if name in ("PATH", "HOME")}
    project.apply(code=3)
    project.run("plan", "--destroy", "--discard-undelivered", "--out", "down.plan")
    (elsewhere := project / "elsewhere").mkdir()
    project.env["GITHUB_ACTOR"] = "reviewer"
    project.run("apply", "../down.plan", "--state", "../state", cwd=elsewhere)
    user, host = getpass.getuser(), os.uname().nodename
    fields = ("command", "outcome", "user", "host", "folder", "consents")
    assert [tuple(it[field] for field in fields) for it in operations(project)] == [
        ("apply", "checks failed", user, host, str(project.root), []),
        (
            "destroy",
            "done",
            f"{user} (GITHUB_ACTOR=reviewer)",
            host,
            str(elsewhere),
            ["--discard-undelivered"],
        ),
    ]
    said = " ".join(project.run("journal").stdout.split())
    assert f"by {user} (GITHUB_ACTOR=reviewer) on {host}" in said
    assert "with --discard-undelivered" in said


def test_a_rollback_is_told_from_an_apply(project):
    project.write("in.jsonl", lines("a"))
    for value in (1, 2):
        project.copy_flow(actions=[{"add": {"output-fields": {"n": value}}}])
        project.apply()
    project.run("rollback", "--auto-approve")
    assert [it["via"] for it in operations(project)] == ["lyftctl apply"] * 2 + ["lyftctl rollback"]


def test_changes_to_drafts_versions_and_bindings_are_journalled(project):
    file = project.copy_flow()
    project.run("workflow", "upsert", file)
    project.run("workflow", "publish", "flow")
    project.run("deployment", "create", "flow")
    project.destroy("flow")
    project.run("workflow", "upsert", file)
    project.run("workflow", "remove", "flow")
    found = [it for it in operations(project) if it["command"] != "destroy"]
    assert [(it["command"], *(entry["intent"] for entry in it["entries"])) for it in found] == [
        ("workflow upsert", "record draft flow"),
        ("workflow publish", "record version flow@1"),
        ("deployment create", "record binding flow to flow@1"),
        ("workflow upsert", "record draft flow"),
        ("workflow remove", "remove draft flow"),
    ]
    assert all(it["user"] for it in found)


def test_pruning_keeps_every_destroy_and_every_consent(project, monkeypatch):
    monkeypatch.setattr(journal_tables, "KEPT_OPERATIONS", 2)
    state = open_state(project / "state")
    ran = [("apply", []), ("destroy", []), ("apply", ["--allow-reprocess"]), *[("start", [])] * 4]
    with state.lock("flow", "apply"):
        for command, consents in ran:
            state.intend(state.begin("flow", command, "", consents), f"do {command}")
    kept = [(it["command"], it["consents"], len(it["entries"])) for it in operations(project)]
    assert kept == [(command, consents, 1) for command, consents in ran[1:5]]
