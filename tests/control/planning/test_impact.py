import json
import socket

from markdown_it import MarkdownIt

from tests.support.calls import call, echo
from tests.support.project import files, lines, numbered, to_file


def impact(project, *args, size=100, **options):
    (found,) = project.json("plan", "--sample", size, *args, **options)["impact"]
    return found, {it["step"]: it for it in found["destinations"] if it["kind"] == "output"}


def keep(expression):
    return {"filter": {"how": {"expression": expression}}}


def test_a_one_word_edit_shows_exactly_the_events_that_leave_and_join(project):
    project.example("log-router")
    project.apply()
    archive = project.events("out/log-router/archive.jsonl")
    (file,) = project.root.glob("*.lyft.yaml")
    file.write_text(file.read_text().replace('"critical"', '"error"'))
    tree = project.tree()

    found, outputs = impact(project, "--show-events", "--max-impact", 5, code=3)

    for fate, severity in (("leaves", "critical"), ("joins", "error")):
        events = [it["event"] for it in outputs["critical"]["examples"] if it["fate"] == fate]
        assert events == [it for it in archive if it["severity"] == severity] != []
    assert (found["sampled"], found["affected"]) == (24, len(outputs["critical"]["examples"]))
    assert outputs["archive"]["examples"] == outputs["quarantine"]["examples"] == []
    assert "leaves fixtures/gateway.jsonl:2" in project.run("plan", "--sample", 24, "--max-impact", 90).text
    assert project.tree() == tree


def test_the_sample_reaches_every_file_and_past_the_head(project):
    project.write("a.jsonl", lines(*numbered(500)))
    project.write("b.jsonl", lines("rare"))
    project.copy_flow(files("*.jsonl"))
    found, outputs = impact(project, "--show-events", size=10)
    ids = {it["event"]["id"] for it in outputs["copy"]["examples"]}
    assert found["sampled"] == 10 and "rare" in ids and ids & set(numbered(250, 251))


def test_renames_and_values_that_always_differ_are_no_impact(project):
    project.write("in.jsonl", lines("a", "b"))
    stamp = {"script": {"let": [{"key": "uuid()"}]}}
    project.copy_flow(actions=[stamp])
    project.apply()
    step = {
        "moved-from": "copy",
        "input": files(),
        "actions": [stamp, keep('id ~= "a"')],
        "output": to_file(),
    }
    project.workflow({"renamed": step})
    found, outputs = impact(project)
    assert (found["affected"], list(outputs)) == (1, ["renamed"])
    assert [outputs["renamed"][key] for key in ("left", "changed", "varying")] == [1, 0, ["key"]]


def test_each_side_reads_a_line_in_its_own_way_and_values_stay_private(project):
    project.write("in.jsonl", lines("private") + "private text\n")
    project.copy_flow(files(json=False))
    project.apply()
    project.copy_flow()
    found, outputs = impact(project, "--out", "saved.plan")
    assert outputs["copy"]["fields"] == {"_raw": 1, "id": 1}
    assert [(it["step"], it["new"]) for it in found["errors"]] == [("copy", 1)]
    comment = project.run("plan", "--sample", 9, "--format", "markdown").text
    assert "private" not in json.dumps(found) + comment + (project / "saved.plan").read_text()


def test_what_lies_behind_a_call_is_unknown(project):
    project.write("in.jsonl", lines("a", "b"))
    project.copy_flow()
    project.apply()
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        project.copy_flow(actions=[{"call": {"http": {"url": f"http://127.0.0.1:{own.getsockname()[1]}/"}}}])
        found, outputs = impact(project)
    assert (found["affected"], found["errors"], outputs["copy"]["unknown"]) == (2, [], 2)


def test_max_impact_does_not_pass_an_edit_that_it_cannot_try(project, serve):
    project.write("in.jsonl", lines(*numbered(40)))
    asks = call(serve(echo).url)

    def flow(behind="true", odds="8"):
        steps = {
            "read": {"input": files()},
            "ask": {"from": "read", "actions": [asks]},
            "write": {"from": "ask", "actions": [keep(behind)], "output": to_file()},
            "some": {"from": "read", "actions": [keep(f"uuid() < '{odds}'")], "output": {"discard": {}}},
        }
        project.workflow(steps)

    flow()
    project.apply()
    assert impact(project, "--max-impact", 0)[0]["affected"] == 0
    for edit in ({"behind": "false"}, {"odds": "7"}):
        flow(**edit)
        assert impact(project, "--max-impact", 50, code=3)[0]["affected"] == 40


def test_an_edit_ahead_of_a_call_affects_only_the_events_that_it_changes(project, serve):
    project.write("in.jsonl", lines("a", "b"))
    asks = call(serve(echo).url)
    project.copy_flow(actions=[asks])
    project.apply()
    step = {"input": files(), "actions": [keep('id ~= "a"'), asks], "output": to_file()}
    project.workflow({"renamed": step | {"moved-from": "copy"}})
    assert impact(project)[0]["affected"] == 1


def test_max_impact_fails_on_an_empty_sample(project):
    project.copy_flow(files(**{"allow-empty": True}))
    text = project.run("plan", "--max-impact", 100, code=3).text
    assert "input copy cannot be sampled" in text and "cannot be checked" in text


def test_hostile_text_stays_in_its_fence_and_the_comment_fits(project):
    hostile = "\n```\n<img src=x> @team [a](b) \x1b[2J" + "`" * 9 + "\N{SNOWMAN}" * 300
    project.write("in.jsonl", lines(*[hostile] * 100))
    project.copy_flow()
    comment = project.run("plan", "--show-events", "--format", "markdown").stdout
    outside = [it.content for it in MarkdownIt().parse(comment) if it.type != "fence"]
    assert "@team" in comment and "@team" not in "".join(outside) and "did not fit" in "".join(outside)
    assert "\x1b" not in comment and len(comment.encode()) < 65_536


def test_a_named_deployment_takes_no_path(project):
    assert "PATH cannot be given" in project.run("plan", ".", "--deployment", "x", code=1).text


def test_a_field_that_varies_is_still_seen_to_change_its_type(project):
    project.write("in.jsonl", lines(*numbered(5)))
    project.copy_flow(actions=[{"script": {"let": {"mark": "uuid()"}}}])
    project.apply()
    project.copy_flow(actions=[{"script": {"let": {"mark": "tonumber(uuid():sub(1, 8), 16)"}}}])
    assert impact(project)[0]["affected"] == 5
