import json

import pytest

from tests.support.project import to_file

TEXTS = ["plain", "one\nforged", "two\rforged"]


@pytest.mark.parametrize(
    ("options", "written", "rejected"),
    [
        ({}, b"plain\n", TEXTS[1:]),
        ({"newlines": "escape"}, b"plain\none\\nforged\ntwo\\rforged\n", []),
        ({"newlines": "keep"}, b"plain\none\nforged\ntwo\rforged\n", []),
    ],
)
def test_a_field_makes_a_second_line_only_if_the_workflow_says_so(project, options, written, rejected):
    project.write("in.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    project.copy_flow(output=to_file("out.log", **{"input-field": "text"}, **options))
    project.apply(code=3 if rejected else 0)
    assert (project / "out.log").read_bytes() == written
    letters = project.dead_letters()
    assert [it.event["text"] for it in letters] == rejected
    assert all("`newlines: escape`" in it.reason for it in letters)
