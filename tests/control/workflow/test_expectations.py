import pytest

from lyftctl.model.manifest import Expect, ExpectedOutput

STEPS = """name: w
steps:
  read: {input: {echo: {event: x}}}
  kept: {from: read, output: discard}
  bad: {from: read.errors, output: discard}
expect: """
SUMMARY = """{"id": "n", "inputs": 3, "dead-letters": 1, "partition": ["kept", "bad"],
"outputs": {"bad": 0, "kept": {"ids": ["b", 10, true]}}}"""


@pytest.mark.parametrize("expect", [SUMMARY, "{file: e.json}"])
def test_expect_has_one_shape_inline_and_in_a_file(loaded, tmp_path, expect):
    (tmp_path / "e.json").write_text(SUMMARY, "utf-16")
    outputs = {"bad": ExpectedOutput(0), "kept": ExpectedOutput(ids=["10", "b", "true"])}
    assert loaded(STEPS + expect).expect == Expect("n", 3, outputs, ["bad", "kept"], 1)


@pytest.mark.parametrize(
    ("expect", "expected"),
    [
        ("{outputs: {kpet: 1}}", "unknown output `kpet` (did you mean `kept`?)"),
        ("{id: n, partition: [read]}", "step `read` has no output"),
        ("{id: n, partition: [bad, bad]}", "a name is repeated"),
        ("{partition: [kept, bad]}", "needs `expect.id`"),
        ("{outputs: {kept: {ids: []}}}", "needs `expect.id`"),
        ("{outputs: {kept: {cuont: 1}}}", "did you mean `count`?"),
        ("{outputs: {kept: -1}}", "greater than or equal to 0"),
        ("{file: absent.json}", "cannot read absent.json: No such file"),
    ],
)
def test_a_faulty_expectation_is_located(faults, expect, expected):
    [fault] = faults(STEPS + expect)
    assert fault.startswith("6: expect")
    assert expected in fault


@pytest.mark.parametrize(
    "second_line", ['"inptus": 1}', '"id": "m"}', "nope}", '"outputs": {"x": 1}}', '"file": "f"}']
)
def test_a_fault_in_the_file_is_located_there(faults, tmp_path, second_line):
    (tmp_path / "e.json").write_text('{"id": "n",\n' + second_line)
    [fault] = faults(STEPS + "{file: e.json}")
    assert fault.startswith("e.json:2: ")


def test_keys_beside_the_file_are_not_silently_ignored(faults, tmp_path):
    (tmp_path / "e.json").write_text("{}")
    assert "`inputs` cannot stand beside `file`" in faults(STEPS + "{file: e.json, inputs: 1}")[0]
