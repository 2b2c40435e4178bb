import json
from pathlib import Path

import pytest

from lyftctl.model.errors import Problem
from lyftctl.model.journal import JournalEntry, Operation
from lyftctl.model.ledger import DeadLetter, Failed, Ledger, Origin
from lyftctl.model.plan import FieldChange
from lyftctl.model.results import (
    Activity,
    Audit,
    Check,
    DeploymentStatus,
    Finding,
    JobStatus,
    LogEntry,
    Verification,
)
from lyftctl.views import dead_letters, errors, evidence, history, status
from lyftctl.views.changes import field_lines
from lyftctl.views.lines import Line, Node, advice, hint, indent, tree
from lyftctl.views.output import Printer
from lyftctl.views.progress import ProgressDisplay


def text(lines):
    return "\n".join(map(str, lines))


def status_of(job, read=0, steps=None):
    return DeploymentStatus("demo", "r1", 1, "running", False, 0, [job], Ledger(read=read), steps or {})


def test_each_problem_has_its_place_and_hint():
    found = [Problem("unknown key", "a.yaml", 3, "did you mean `path`?"), Problem("no steps", "b.yaml")]
    assert text(errors.problems(found)) == (
        "Error: a.yaml:3: unknown key\n Hint: Did you mean `path`?\nError: b.yaml: no steps\n\n2 errors."
    )


def test_status_gives_the_cause_of_a_block_and_what_is_unexplained():
    job = JobStatus("sink", "blocked", 7, "the disk is full", restarts=2, unread_bytes=10)
    steps = {"sink": {"queued": 5, "dequeued": 2, "port:high": 1, "note:truncated": 4}}
    shown = text(status.statuses([status_of(job, read=1200, steps=steps)], Path()))
    assert "sink  blocked  7    the disk is full; 10 bytes unread; 2 restarts" in shown
    assert "  sink  3 pending, 1 to high\n        truncated: 4\n" in shown
    assert "1,200 read + 0 made != 0 delivered" in shown
    assert "(1,200 unexplained)" in shown


def test_a_failed_check_is_named_and_counted():
    checks = [Check("ledger", "passed", "balances"), Check("archive", "failed", "missing e2")]
    shown = text(evidence.verification(Verification("demo", False, Ledger(read=3), {"archive": 2}, checks)))
    assert "failed  archive  missing e2" in shown
    assert "Not verified: 1 of 2 checks failed." in shown


@pytest.mark.parametrize(("gaps", "verbs"), [(0, {"replay"}), (1, {"replay", "discard"}), (2, {"discard"})])
def test_a_gap_is_to_be_discarded_since_it_cannot_be_replayed(gaps, verbs):
    checks = [Check("dead letters", "failed", "2 unresolved")]
    shown = text(
        evidence.verification(Verification("demo", False, Ledger(dead_letters=2), {}, checks, gaps=gaps))
    )
    assert {verb for verb in ("replay", "discard") if f"dead-letters {verb} demo" in shown} == verbs


def test_a_live_deployment_is_never_called_clean():
    shown = text(evidence.audits([Audit("demo", False, True, [Finding("file", "out.jsonl", "in use")])]))
    assert shown.endswith("demo is still deployed.")


def test_an_audit_counts_residue_and_what_it_could_not_list():
    findings = [Finding("file", "a", "residue"), Finding("folder", "b", "unproven", "Permission denied")]
    shown = text(evidence.audits([Audit("demo", True, False, findings)]))
    assert "b (Permission denied)" in shown
    assert shown.endswith("Residue: 1 item. Unproven: 1 item.")


def test_the_journal_marks_an_intent_that_was_not_carried_out():
    entries = [JournalEntry("t1", "start job a", True), JournalEntry("t2", "start job b", False)]
    shown = text(
        history.journal([Operation(1, "demo", "apply", "abc", "t0", None, "interrupted", "", entries)])
    )
    assert shown.startswith("#1 apply demo: interrupted")
    assert shown.endswith("t1  start job a\n  t2  start job b (not completed)")


def test_every_line_of_a_log_entry_says_where_it_is_from():
    assert text(history.logs([LogEntry("t", "job", "print", "a\nb\n")])) == "t job print   a\nt job print   b"


def test_a_huge_dead_letter_is_clipped_and_says_so():
    record = Failed("read", "not JSON", Origin("read", "in.jsonl", "g", line=2), raw="x" * 1400)
    shown = text(dead_letters.listing([DeadLetter(1, "t", record)], 9))
    assert "in.jsonl:2" in shown
    assert "1,000 more characters" in shown
    assert shown.endswith("9 dead letters; the first 1 shown.")


def test_json_keeps_keys_that_hold_their_default(capsys):
    Printer(json=True).result({"errors": [Problem("caf\udce9")]}, [])
    problem = {"message": "caf\udce9", "file": None, "line": None, "hint": None}
    assert json.loads(capsys.readouterr().out) == {"version": 1, "errors": [problem]}


def test_piped_progress_is_an_occasional_plain_line(capsys):
    with ProgressDisplay(Printer(), clock=iter([0, 1, 6, 7]).__next__) as notify:
        for read, unread in [(0, 400), (1500, 100), (1900, 20)]:
            notify(Activity("demo", status=status_of(JobStatus("a", "running", unread_bytes=unread), read)))
    assert capsys.readouterr() == ("", "demo: 1,500 read, 0 delivered, 100 bytes left (75% done) [6s]\n")


def test_live_progress_is_redrawn_and_leaves_the_cursor_visible(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with ProgressDisplay(Printer(), clock=iter([0, 1, 2]).__next__) as notify:
        for read in (1, 2):
            notify(Activity("demo", status=status_of(JobStatus("a", "blocked", cause="[red]full"), read)))
    shown = capsys.readouterr().err
    assert "\x1b[2Kdemo: 2 read" in shown
    assert "job a is blocked: [red]full" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


def test_with_json_printed_events_go_to_stderr(capsys):
    ProgressDisplay(Printer(json=True))(Activity("demo", printed='{"a":1}\n{"a":2}\n'))
    assert capsys.readouterr() == ("", '{"a":1}\n{"a":2}\n')


@pytest.mark.parametrize(
    ("given", "shown"),
    [("add a step", "Add a step."), ("`a` is one.", "`a` is one."), ("a.yaml has it", "a.yaml has it.")],
)
def test_a_hint_is_a_sentence(given, shown):
    assert str(hint(given)) == f" Hint: {shown}"


@pytest.mark.parametrize(
    ("state", "activity", "advice"),
    [
        ("finished", "finished", ""),
        ("stopped", "not running", "lyftctl start demo"),
        ("failed", "not running", "lyftctl logs demo"),
    ],
)
def test_status_says_running_only_while_a_job_runs(state, activity, advice):
    shown = text(status.statuses([status_of(JobStatus("sink", state, 0))], Path()))
    assert f"({activity}, run r1" in shown
    assert advice in shown


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("lyftctl start demo", " --state 'a b'"),
        ("lyftctl secret list", ""),
        ("lyftctl init DIR", ""),
        ("lyftctl plan --help", ""),
        ("lyftctl plan --state other", ""),
        ("moved-from", ""),
    ],
)
def test_only_advice_that_uses_the_state_is_told_where_it_is(command, added, capsys):
    lines = [advice(f"`{command}`"), Line(f"`{command}`")]
    Printer(state_options=["--state", "a b"]).say(indent(lines))
    assert capsys.readouterr().out == f"  `{command}{added}`\n  `{command}`\n"


def test_new_text_of_several_lines_is_one_branch_without_line_numbers():
    first, *rest = field_lines(FieldChange("create", "sql", None, "a\nb"))
    shown = text(tree(Node(Line("add"), [Node(first, more=rest)])))
    assert shown == "add\n└─ + sql:\n       +a\n       +b"
