import json

from tests.support.project import eventually, files, lines


def fails_unless(condition):
    return {"filter": {"how": {"expression": f"{condition} or id + 1"}}}


def test_mended_lines_go_through_once_despite_kills_and_the_rest_stay(project):
    project.write("in.jsonl", b'{"id":"a"}\n{"id":"caf\xe9"}\nnot json\n' + lines("x" * 99).encode())
    project.copy_flow(files(**{"max-line-bytes": 50}))
    project.apply(code=3)
    project.copy_flow(files(encoding="latin-1", **{"max-line-bytes": 50}))
    project.apply(code=3)
    project.arm("before-commit", "after-commit")
    found = project.json("dead-letters", "replay", code=3)["replay"]
    assert (found["went_through"], found["failed_again"], len(found["left"])) == (1, 1, 1)
    assert project.ids() == ["a", "café"]
    assert sorted(letter.origin.line for letter in project.dead_letters()) == [3, 4]
    ledger = project.status().ledger
    assert (ledger.read, ledger.dead_letters, ledger.unexplained) == (4, 2, 0)


def test_a_running_job_replays_what_is_chosen_and_a_paused_one_refuses(project):
    project.write("in.jsonl", lines("a", "b", "c"))
    project.edge_flow(files(follow=True), actions=[fails_unless("false")])
    project.apply()
    eventually(lambda: project.status().dead_letters == 3)
    project.edge_flow(files(follow=True))
    project.apply(code=None)
    assert "1 went through, 0 failed again" in project.run("dead-letters", "replay", "--id", 2).text
    assert project.ids() == ["b"]
    project.run("stop", "flow")
    assert "is paused" in project.run("dead-letters", "replay", code=1).text
    assert project.status().dead_letters == 2


def test_a_made_event_goes_on_after_its_maker_though_that_has_moved(project):
    expand = {"expand-events": {"input-field": "items", "merge": True}}
    project.write("in.jsonl", json.dumps({"items": [{"id": "a"}, {"id": "b"}]}) + "\n")
    project.copy_flow(actions=[expand, fails_unless('id == "a"')])
    project.apply(code=3)
    before, after = ({"add": {"output-fields": {name: 1}}} for name in ("before", "after"))
    project.copy_flow(actions=[before, expand, after])
    project.apply(code=3)
    project.run("dead-letters", "replay")
    assert project.events() == [{"id": "a"}, {"id": "b", "after": 1}]
    project.run("verify")
