import getpass
import shutil
import socket
from xml.etree.ElementTree import fromstring

from tests.support.project import lines, to_file

ACCOUNTED = "Every event is accounted for"


class Report:
    def __init__(self, project):
        project.run("report", "--out", "report.html")
        self.html = (project / "report.html").read_text()
        self.main = fromstring(self.html[self.html.index("<main>") : self.html.index("</body>")])
        self.sections = {it.findtext("h2"): " ".join(it.itertext()) for it in self.main}
        self.first = next(iter(self.sections))

    def marks(self, colour="red"):
        """The word on each marked step, edge or job, by the start of its title."""
        marked = (it for it in self.main.iter("g") if colour in it.get("class").split())
        words = {it.findtext("title"): it.findtext("g/text") for it in marked if it.findtext("g/text")}
        return {title.replace(";", ":").replace(",", ":").split(":")[0]: it for title, it in words.items()}


def test_a_sound_deployment_is_deployed_and_has_no_failure(router):
    router.apply()
    report = Report(router)
    assert report.first == "Graph" and report.marks() == report.marks("yellow") == {}
    assert ">deployed<" in report.html and "19 delivered" in report.html and ACCOUNTED in report.html
    assert 'class="badge red"' not in report.html and "no residue" not in report.html


def test_a_damaged_output_comes_first_and_is_marked_before_and_after_destroy(router):
    router.apply()
    archive = router / "out/log-router/archive.jsonl"
    archive.write_bytes(archive.read_bytes().replace(b"gw-001", b"gw-999"))
    before = Report(router)
    router.destroy(code=None)
    for report in (before, Report(router)):
        assert "failure" in report.first and "output archive" in report.sections[report.first]
        assert report.marks() == {"archive": "failed"}
        assert "19 delivered" not in report.html and "19 sent" in report.html and "6 delivered" in report.html
        assert ACCOUNTED not in report.html


def test_dead_letters_and_a_failed_apply_are_failures_until_they_are_dealt_with(project):
    project.write("in.jsonl", lines("a") + "not json\n")
    project.copy_flow()
    project.apply(code=3)
    report = Report(project)
    assert report.first == "2 failures" and "#1 apply" in report.sections[report.first]
    assert report.marks() == {"copy": "failed"} and ACCOUNTED not in report.html
    project.run("dead-letters", "discard", "--auto-approve")
    report = Report(project)
    assert report.first == "To note" and "written off" in report.sections["Consents"]
    assert "1 dead<" not in report.html and "A person gave up 1" in report.html


def test_a_failed_job_and_a_damaged_edge_are_marked_where_they_are(project):
    project.write("in.jsonl", lines("a"))
    project.edge_flow(actions=[{"abort": {}}])
    project.apply(code=None)
    assert Report(project).marks() == {"job write": "failed"}
    for segment in (project / "out/spool").glob("[!.]*"):
        segment.unlink()
    assert Report(project).marks()["read.out to write"] == "failed"


def test_an_output_that_was_not_read_back_is_never_shown_as_passed(project):
    project.write("in.jsonl", lines("a", "b"))
    project.copy_flow(output={"print": {}}, expect={"outputs": {"copy": 2}})
    project.apply()
    checks = project.json("verify")["checks"]
    assert {it["name"]: it["outcome"] for it in checks}["expect copy"] == "unchecked"
    report = Report(project)
    assert report.first == "To note" and report.marks("yellow") == {"copy": "unchecked"}
    assert "2 sent" in report.html and ACCOUNTED not in report.html


def test_what_destroy_keeps_is_not_no_residue_and_what_comes_back_is_a_failure(project):
    project.write("in.jsonl", lines("a"))
    project.edge_flow(output=to_file(retain=True))
    project.apply()
    project.destroy()
    report = Report(project)
    assert "no residue" not in report.html and report.marks("yellow") == {"write": "kept"}
    project.copy_flow(output=to_file("again.jsonl"))
    project.apply()
    shutil.copy(project / "again.jsonl", project / "saved")
    project.destroy()
    shutil.copy(project / "saved", project / "again.jsonl")
    report = Report(project)
    assert "failure" in report.first and report.marks() == {"copy": "residue"}


def test_consents_stand_above_the_graph_and_the_journal_says_who_and_where(project):
    project.write("in.jsonl", lines("a", "b"))
    project.copy_flow(output={"file-store": {"path": "store"}})
    project.apply()
    for segment in (project / "store").glob("*.jsonl"):
        segment.unlink()
    project.apply("--accept-missing")
    report = Report(project)
    assert list(report.sections)[:3] == ["To note", "Consents", "Graph"]
    assert report.marks("yellow") == {"copy": "accepted"} and ACCOUNTED not in report.html
    for text in ("--accept-missing", getpass.getuser(), socket.gethostname()):
        assert text in report.sections["Consents"] and text in report.sections["Journal"]
    assert str(project.root) in report.sections["Journal"]


def test_a_consent_to_lose_events_says_how_many_it_covered(project):
    project.write("in.jsonl", lines("a", "b"))
    project.edge_flow(actions=[{"abort": {}}])
    project.apply(code=None)
    project.destroy("--discard-undelivered")
    assert "agree to lose 2 events at step write" in Report(project).sections["Consents"]


def test_a_deployment_whose_progress_is_gone_still_gets_its_report(project):
    project.write("in.jsonl", lines("a"))
    project.copy_flow()
    project.apply()
    (checkpoints,) = (project / "state").glob("*/**/checkpoints.db")
    shutil.rmtree(checkpoints.parent)
    report = Report(project)
    assert "failure" in report.first and "verification" in report.sections[report.first]
