import pytest

from lyftctl.control.workflow.compiler import compile_workflow
from lyftctl.registry import ACTIONS, Registry
from lyftctl.sdk.action import Action
from lyftctl.sdk.component import FileRef, OptionProblem

JOB = "name: w\ninput: {echo: {event: x}}\noutput: discard\nactions:\n  - script:\n      "


class Script(Action):
    """Objects to each line that says `bad`."""

    source: str = ""
    path: str | None = None
    encoding: str | None = None

    def file_refs(self):
        return [FileRef(("path",), self.path, self.encoding)] if self.path else []

    def check(self, files):
        option, text = ("path", files[self.path]) if self.path else ("source", self.source)
        lines = enumerate(text.splitlines(), 1)
        return [
            OptionProblem((option,), "is bad", number, self.path) for number, line in lines if line == "bad"
        ]

    def build(self, context):
        return lambda batch: batch.events


@pytest.fixture(autouse=True)
def script_action(monkeypatch):
    model = Registry.model
    monkeypatch.setitem(ACTIONS.paths, "script", "")
    monkeypatch.setattr(
        Registry, "model", lambda self, kind: Script if kind == "script" else model(self, kind)
    )


@pytest.mark.parametrize(
    ("encoding", "option"), [("utf-8-sig", "null"), ("utf-16", "null"), ("latin-1", "latin-1")]
)
def test_a_referred_file_is_decoded_into_the_job(loaded, tmp_path, encoding, option):
    (tmp_path / "t.js").write_text("café", encoding)
    [job] = compile_workflow(loaded(JOB + f"{{path: t.js, encoding: {option}}}")).jobs
    assert job.files == {"t.js": "café"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("path: absent.js", "cannot read absent.js"),
        ("path: t.js", "t.js is not valid utf-8"),
        ("{path: t.js, encoding: nope}", "unknown encoding"),
    ],
)
def test_a_file_that_cannot_be_read_is_reported_at_its_option(faults, tmp_path, options, expected):
    (tmp_path / "t.js").write_text("café!", "latin-1")
    [fault] = faults(JOB + options)
    assert fault.startswith(f"6: actions[0].script.path: {expected}")


def test_a_fault_in_a_block_of_text_is_on_its_own_line(faults):
    assert faults(JOB + "source: |\n        fine\n\n        bad\n") == ["9: actions[0].script.source: is bad"]


def test_a_fault_in_a_referred_file_is_located_there(faults, tmp_path):
    (tmp_path / "t.js").write_text("fine\nbad")
    assert faults(JOB + "path: t.js") == ["t.js:2: is bad (w.lyft.yaml refers to it on line 6)"]
