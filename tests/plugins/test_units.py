"""An input that counts something other than bytes."""

from tests.support.project import lines


def test_plan_tells_of_unread_input_in_the_input_s_own_unit(project, acme):
    project.copy_flow(input={"journal": {"path": "in.jsonl"}})
    assert "(2 lines)" in project.run("plan").text
    project.apply()
    project.append("in.jsonl", lines("c"))
    assert "Apply would read 1 line of new input." in project.run("plan").text
    (planned,) = project.json("plan")["plan"]["deployments"]
    assert planned["unread"] == [{"step": "copy", "bytes": 0, "files": 0, "count": 1, "unit": "line"}]
    project.apply()
    assert project.ids() == ["a", "b", "c"]
