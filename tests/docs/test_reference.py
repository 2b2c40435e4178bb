import re
import textwrap

import jsonschema
import pytest
import yaml

from lyftctl.control.authoring.testing import run_tests
from lyftctl.control.planning.plan import validate
from lyftctl.control.workflow import Inputs
from lyftctl.control.workflow.json_schema import components, option_docs, workflow_schema
from lyftctl.sdk.lua.helpers import HELPERS
from scripts import reference
from tests.support.project import REPOSITORY, files

COMPONENTS = [
    pytest.param(role, model, id=f"{role} {kind}")
    for role, kinds in components().items()
    for kind, model in kinds.items()
    if kind != "channel"
]


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(workflow_schema())


def test_the_schema_is_itself_valid(schema):
    schema.check_schema(schema.schema)


def test_the_reference_is_not_stale():
    written = {path.name: path.read_text() for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run `make docs`"


def test_the_link_to_the_helpers_leads_to_a_list_of_them_all():
    guide = (REPOSITORY / "docs/workflows.md").read_text()
    page, anchor = re.search(r"helpers are listed .*\(reference/(.+)#(.+)\)", guide).groups()
    heading = rf"^#+ {anchor.replace('-', '[ -]')}$"
    section = re.split(heading, reference.pages()[page], flags=re.I | re.M)[1].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)\(.*\)` \| \S", section, re.M)) == {*HELPERS, "count", "present"}


@pytest.mark.parametrize(("role", "model"), COMPONENTS)
def test_each_example_is_valid_and_does_what_it_shows(project, schema, role, model):
    assert model.__doc__ and set(model.model_fields) <= set(option_docs(model))
    example = yaml.safe_load(textwrap.dedent(model.example))
    steps = {"read": {"input": files()}, "write": {"from": "read", "output": {"print": {}}}}
    if role == "dispatch":
        ports = model.model_validate(*example.values()).port_names()
        steps["write"]["from"] = [f"read.{port}" for port in ports]
    step = steps["read" if role in ("input", "dispatch") else "write"]
    step.update({"actions": [example]} if role == "action" else {role: example})
    for path, text in model.example_files.items():
        project.write(path, textwrap.dedent(text).lstrip("\n"))
    schema.validate(yaml.safe_load(project.workflow(steps).read_text()))
    validate(project.root, Inputs())
    if model.example_events:
        events = yaml.safe_load(textwrap.dedent(model.example_events))
        made_up = {name: "made-up" for name, _ in model.model_validate(*example.values()).secret_uses()}
        case = {"name": "shown", "in": events["in"], "out": {"write": events["out"]}, "secrets": made_up}
        project.write("flow.test.yaml", yaml.safe_dump({"cases": [case]}))
        assert run_tests(project.root, Inputs())[0].mismatches == []


def examples(pattern):
    """The plugin's files need it installed, and so have tests of their own."""
    return sorted(it for it in REPOSITORY.glob(f"examples/*/{pattern}") if it.parent.name != "plugin")


@pytest.mark.parametrize("path", examples("*.lyft.yaml"), ids=lambda path: path.name)
def test_the_schema_accepts_each_example(schema, path):
    schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("path", examples("*.test.yaml"), ids=lambda path: path.name)
def test_each_examples_own_cases_pass(path):
    assert [case.mismatches for case in run_tests(path, Inputs()) if case.mismatches] == []


@pytest.mark.parametrize(
    ("input", "valid"),
    [
        (files(json="{{ flag }}"), True),
        (files(jsn=True), False),
        (files(json=[]), False),
        ({"fils": {}}, False),
    ],
)
def test_the_schema_takes_templates_and_refuses_slips(schema, input, valid):
    assert schema.is_valid({"name": "job", "input": input, "output": "discard"}) == valid
