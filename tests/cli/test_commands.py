import hashlib
import os
from pathlib import Path

from tests.support.project import edge, files, to_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "log-router"


def test_every_command_answers_with_one_json_document(shell):
    assert shell.json("init")["files"] == ["hello.lyft.yaml", "hello.test.yaml", "hello-events.jsonl"]
    assert shell.json("validate")["workflows"][0]["workflow"] == "hello"
    planned = shell.json("plan", "--out", "p.plan", "--detailed-exitcode", code=2)
    assert shell.json("show", "p.plan")["plan"]["id"] == planned["plan"]["id"]
    assert shell.json("apply", "p.plan", "--timeout", "120")["outcomes"][0]["ok"]
    assert not shell.json("plan", "--detailed-exitcode")["has_changes"]
    assert shell.json("verify")["outputs"] == {"alerts": 2, "archive": 3}
    assert shell.json("stop", "hello")["deployments"][0]["phase"] == "paused"
    assert shell.json("start", "hello", "--foreground")["deployments"][0]["name"] == "hello"
    assert shell.json("status", "--check")["deployments"][0]["jobs"][0]["state"] == "finished"
    assert shell.json("journal")["operations"][0]["deployment"] == "hello"
    assert len(shell.json("logs", "--tail", "1")["entries"]) == 1
    assert shell.json("dead-letters", "list")["dead_letters"] == []
    assert shell.json("dead-letters", "discard")["discarded"] == 0
    assert shell.json("destroy", "--auto-approve")["outcomes"][0]["audit"]["ok"]
    assert shell.json("audit")["audits"][0]["destroyed"]


def test_a_destroy_that_holds_an_output_back_is_not_called_an_apply(hello):
    hello.run("apply", "--auto-approve")
    (hello.folder / "hello-events.jsonl").unlink()
    assert "Destroy ran, but checks failed" in hello.run("destroy", "--auto-approve", code=3).stdout
    hello.run("destroy", "hello", "--auto-approve", "--purge")


def test_failed_checks_exit_3_until_the_dead_letter_is_discarded(hello):
    with (hello.folder / "hello-events.jsonl").open("a") as events:
        events.write("[red]\x1b[2J\n")
    assert "checks failed for hello" in hello.run("apply", "--auto-approve", code=3).stdout
    assert "Not verified" in hello.run("verify", code=3).stdout
    assert "1 dead-lettered" in hello.run("status").stdout
    assert "unhealthy: 1 dead letter (" in hello.run("status", "--check", code=3).stdout
    assert r"[red]\u001b[2J" in hello.run("dead-letters", "list").stdout
    assert "--auto-approve" in hello.run("dead-letters", "discard", code=1).stderr
    assert "987" in hello.run("dead-letters", "discard", "--id", "987", code=1).stderr
    assert hello.json("dead-letters", "discard", "--auto-approve")["discarded"] == 1
    assert "Verified" in hello.run("verify").stdout


def test_a_stopped_deployment_is_called_paused_and_fails_the_check(project):
    project.write("in.jsonl", "{}\n")
    project.copy_flow(input=files(follow=True))
    project.apply()
    assert "flow: paused (run " in project.run("stop").stdout
    assert not project.json("status", "--check", code=3)["deployments"][0]["healthy"]


def test_status_lists_steps_as_events_flow(project):
    project.write("in.jsonl", "{}\n")
    last = {"from": "m", "transport": edge(), "output": to_file()}
    project.workflow({"a": last, "m": {"from": "z"}, "z": {"input": files()}})
    project.apply()
    assert list(project.status().steps) == ["z", "m", "a"]


def test_logs_says_when_nothing_is_deployed(shell):
    done = shell.run("logs")
    assert (done.stdout, done.stderr) == ("", shell.run("status").stdout)
    assert str(shell.folder / "state") in done.stderr


def test_the_last_plan_is_shown_as_applied_and_as_the_journal_names_it(hello):
    hello.run("apply", "--auto-approve")
    shown = hello.run("show").stdout
    assert "Applied to hello at 2" in shown
    assert "cannot be applied" not in shown
    assert shown.partition(",")[0].lower() in hello.run("journal").stdout


def test_residue_makes_audit_exit_3(hello):
    hello.run("apply", "--auto-approve")
    assert "hello is still deployed" in hello.run("audit", code=3).stdout
    assert "No residue" in hello.run("destroy", "--auto-approve").stdout
    leftover = hello.folder / "out" / "hello" / "alerts.jsonl"
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    assert "alerts.jsonl" in hello.run("audit", code=3).stdout
    leftover.unlink()
    os.removedirs(leftover.parent)


def test_the_state_option_stands_anywhere_and_beats_the_environment(hello):
    hello.run("apply", "--auto-approve")
    hello.env["LYFTCTL_STATE"] = "elsewhere"
    assert hello.json("verify", code=1)["errors"]
    assert hello.json("--state", "state", "verify")["name"] == "hello"
    assert hello.json("verify", "--state", "state")["name"] == "hello"
    assert hello.json("dead-letters", "--state", "state", "list")["total"] == 0
    assert "lyftctl apply --state state p" in hello.run("plan", "--state", "state", "--out", "p").stdout
    del hello.env["LYFTCTL_STATE"]


def test_a_saved_plan_takes_no_option_that_would_change_it(hello):
    hello.run("plan", "--out", "p.plan")
    refusal = hello.run("apply", "p.plan", "--prefix", "x", "--var", "out=y", "--prune", code=1).stderr
    assert "--prefix, --var, --prune cannot change a saved plan" in refusal


def test_an_error_in_a_workflow_is_located_in_json(shell):
    (shell.folder / "bad.lyft.yaml").write_text("name: bad\nstepz: {}\n")
    problems = shell.json("validate", code=1)["errors"]
    assert ("bad.lyft.yaml", 2) in [(problem["file"], problem["line"]) for problem in problems]


def test_a_closed_pipe_does_not_cut_an_apply_short(hello):
    reader, writer = os.pipe()
    os.close(reader)
    assert hello.run("apply", "--auto-approve", stdout=writer).stderr.count("Error") == 0
    os.close(writer)
    assert hello.json("verify")["ledger"]["delivered"] == 5


def test_output_that_cannot_be_written_is_an_error(shell):
    with open("/dev/full", "w") as full:
        assert shell.run("--version", code=1, stdout=full).stderr == "Error: No space left on device\n"


def test_the_example_matches_its_checksums():
    sums = dict(line.split()[::-1] for line in (EXAMPLE / "SHA256SUMS").read_text().splitlines())
    files = [*EXAMPLE.glob("fixtures/*"), EXAMPLE / "expected-summary.json"]
    assert sums == {str(f.relative_to(EXAMPLE)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
