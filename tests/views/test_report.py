import json
import os
import subprocess
from html.parser import HTMLParser

from lyftctl.control.applying import last_look
from lyftctl.control.applying.apply import apply
from lyftctl.control.planning.destroying import plan_destroy
from lyftctl.model.manifest import JobSpec, Link, Manifest, StepSpec
from lyftctl.state.opening import open_state
from lyftctl.views.report.layout import lay_out
from tests.support.project import files, lines, to_file
from tests.support.tools import require

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)<!--\"'&amp;"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.texts.append(data)

    def __contains__(self, text):
        return any(text in it for it in self.texts)


def report(project):
    project.run("report", "--out", "report.html")
    return Page((project / "report.html").read_text())


def in_chromium(chromium, path):
    flags = [*FLAGS, f"--user-data-dir={path.parent / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [chromium, *flags, "--dump-dom", path.as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def deploy(project):
    project.write("in.jsonl", lines("a", "b"))
    project.copy_flow(expect={"outputs": {"copy": 2}})
    project.apply()


def test_the_report_keeps_its_counts_and_checks_after_destroy(project):
    project.example("log-router")
    project.apply()
    before = report(project)
    project.destroy()
    after = report(project)
    for text in (
        "validate.invalid to quarantine: 5",
        "to archive: 19 (durable)",
        "holds 6 events, as written",
    ):
        assert text in before and text in after
    assert "not torn down" in before and "no residue" not in before
    assert "no residue" in after and "remove file out/log-router/archive.jsonl" in after


def test_in_chromium_hostile_text_stays_text_and_no_event_shows(project):
    chromium = require("chromium")
    project.write("in.jsonl", json.dumps({"id": f"id</td>{HOSTILE}", "body": "private words"}) + "\n")
    keep = {"filter": {"how": {"expression": "body ~= [[</title></svg><script>]]"}}}
    steps = {"copy": {"input": files(), "actions": [keep], "output": to_file(f"out/{HOSTILE}")}}
    project.workflow(steps, expect={"id": "id", "outputs": {"copy": {"ids": ["other"]}}})
    project.apply(code=3)
    report(project)
    page = in_chromium(chromium, project / "report.html")
    assert "svg" in page.names and not page.names & {"script", "img", "link", "src", "href", "onerror"}
    for text in (
        f"out/{HOSTILE}",
        f"unexpected: id</td>{HOSTILE}",
        "</title></svg><script>",
        "1 check failed",
    ):
        assert text in page
    assert "private words" not in page


def test_destroy_goes_on_when_it_cannot_verify(project, monkeypatch):
    deploy(project)
    monkeypatch.setattr(last_look, "verification_of", lambda *_: 1 / 0)
    monkeypatch.chdir(project.root)
    assert (
        apply(open_state(project / "state"), plan_destroy(open_state(project / "state"), None)).outcomes[0].ok
    )
    page = report(project)
    assert "destroy could not take it" in page and "2 sent" in page


def test_destroy_does_not_read_large_outputs_back(project, monkeypatch):
    deploy(project)
    project.write("out/events.jsonl", lines("a", "x"))
    state = open_state(project / "state")

    def outcomes():
        return {name: it for name, it, _ in last_look.last_look(state, state.deployment("flow")).checks}

    assert outcomes()["output copy"] == "failed"
    monkeypatch.setattr(last_look, "MOST_BYTES", 10)
    assert outcomes().items() >= {"output copy": "unchecked", "expect copy": "unchecked"}.items()


def test_an_arrow_that_skips_a_column_goes_around_the_step_there():
    steps = [StepSpec("a"), StepSpec("b", links=[Link("a")]), StepSpec("c", links=[Link("a"), Link("b")])]
    layout = lay_out(Manifest("flow", [JobSpec("a", steps)]))
    _, passing, _ = max(layout.routes.values(), key=len)
    assert passing.column == layout.steps["b"].column
    assert abs(passing.row - layout.steps["b"].row) >= 1
