from pathlib import Path

import pytest

from lyftctl.control.workflow import read_variables
from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.scope import Scope
from lyftctl.model.errors import LyftError


def job(context, value):
    """The value is on line 3, and the context starts on line 5."""
    action = f"actions: [add: {{output-fields: {{v: {value}}}}}]"
    return f"name: w\ninput: {{echo: {{event: x}}}}\n{action}\noutput: discard\ncontext: {context}\n"


@pytest.fixture
def filled(loaded):
    def run(context, value, **inputs):
        return loaded(job(context, value), **inputs).steps["w"].actions[0].component.output_fields["v"]

    return run


def test_context_entries_refer_to_each_other_and_to_built_in_names(filled):
    context = "{a: '{{ db.url }}', db: {url: '{{ db.host }}/{{ run_id }}', host: '{{ deployment }}'}}"
    assert filled(context, "'{{ a }}!'", prefix="p-") == "p-w/run-of-p-w!"


def test_a_whole_value_keeps_its_type_and_a_part_is_spelled_as_json(filled):
    value = "['{{ n }}', '{{ m }}', '{{ alias.on }}', '{{ n }} {{ m.on }}']"
    assert filled("{n: 2, m: {on: true}, alias: '{{ m }}'}", value) == [2, {"on": True}, True, "2 true"]


def test_a_whole_value_takes_the_options_type(loaded):
    text = (
        "name: w\nworkers: '{{ n }}'\ninput: {echo: {event: '{{ b }}'}}\noutput: discard\ncontext: {b: true}"
    )
    workflow = loaded(text, variables={"n": "3"})
    assert (workflow.workers, workflow.steps["w"].input.component.event) == (3, "true")


def test_a_value_is_never_read_as_yaml_or_searched_twice(filled):
    assert filled("""{a: "{{ '{{' }} b }}"}""", "['{{ a }}', '{{ c }}']", variables={"c": "x: [1"}) == [
        "{{ b }}",
        "x: [1",
    ]


def test_given_text_takes_the_type_of_the_entry_it_overrides(filled):
    given = {"m.n": "7", "m.b": "false", "m.s": "8"}
    value = filled("{m: {n: 1, b: true, s: x, kept: 1}}", "'{{ m }}'", variables=given)
    assert value == {"n": 7, "b": False, "s": "8", "kept": 1}


def test_given_text_of_the_wrong_type_is_refused_without_echo(faults):
    assert faults(job("{n: 1}", "'{{ n }}'"), variables={"n": "CANARY"}) == [
        "5: context.n: the value given for it must be a number (for text, put the default in quotes)"
    ]


def test_a_workflow_lists_the_given_names_that_it_declares_or_uses(loaded):
    workflow = loaded(job("{a: 1, b: 2}", "'{{ c.d }}'"), variables={"a": 3, "c": {"d": 4}})
    assert workflow.variables == ["a", "c.d"]


def test_a_given_name_that_nothing_wants_is_refused(faults):
    assert faults(job("{db: {host: x}}", "1"), variables={"db.hots": "y", "run_id": "z"}) == [
        "None: no workflow declares or uses the variable `db.hots` (did you mean `db.host`?)",
        "None: `run_id` is built in, and cannot be set",
    ]


@pytest.mark.parametrize(
    ("context", "value", "expected"),
    [
        ("{logs: x}", "'{{ lgos }}/a'", "unknown variable `lgos` (did you mean `logs`?)"),
        ("{a: '{{ b }}', b: 'x{{ a }}'}", "'{{ a }}'", "5: context.a: refers to itself: a -> b -> a"),
        ("{a: {b: '{{ a }}'}}", "1", "refers to itself"),
        ("{unused: '{{ nope }}'}", "1", "5: context.unused: unknown variable"),
        ("{deployment: x}", "1", "built in"),
        ("{a: [1]}", "'x{{ a }}'", "cannot be part of a text"),
        ("{a: null}", "'x{{ a }}'", "--var a=VALUE"),
        ("{a: 1}", "{{ a }}", "in quotes"),
        ("{a: 1}", "{'{{ a }}': 1}", "not in keys"),
        ("{}", "'{{ event.id }}'", "only in `idempotency-key`"),
        ("{}", "{idempotency-key: '{{ event.id }}'}", "only in `idempotency-key`"),
    ],
)
def test_a_faulty_template_gives_one_message(faults, context, value, expected):
    [fault] = faults(job(context, value))
    assert expected in fault


def test_event_fields_are_left_for_later_in_an_idempotency_key():
    text = b"actions: [call: {idempotency-key: '{{ run_id }}-{{event.id}}'}]"
    document = Document.from_yaml(Path("f"), lambda path: text)
    scope = Scope(document, {})
    scope.complete("d", "r")
    assert scope.fill(document.data, ()) == {"actions": [{"call": {"idempotency-key": "r-{{ event.id }}"}}]}


def test_a_long_chain_of_entries_resolves(filled):
    entries = "".join(f"\n  a{n}: '{{{{ a{n + 1} }}}}'" for n in range(3000))
    assert filled(entries + "\n  a3000: end", "'{{ a0 }}'") == "end"


@pytest.mark.parametrize("form", ["'@@'", "['@', '@']", "[[['@']]]"])
def test_templates_cannot_multiply_without_end(faults, form):
    entries = "".join(f"\n  a{n + 1}: " + form.replace("@", f"{{{{ a{n} }}}}") for n in range(60))
    [fault] = faults(job(f"\n  a0: {'x' * 1000}{entries}", "1"))
    assert "too much" in fault or "nested" in fault


def test_later_variables_win_and_maps_merge(tmp_path):
    (tmp_path / "1").write_text("a: 1\nb: 1\ndb: {host: x, port: 1}")
    (tmp_path / "2").write_text('{"b": 2, "db": {"port": 2}}')
    variables = read_variables([tmp_path / "1", tmp_path / "2"], ["a=x=y"])
    assert variables == {"a": "x=y", "b": 2, "db.host": "x", "db.port": 2}


def test_every_faulty_variable_is_reported_without_its_value(tmp_path):
    (tmp_path / "list").write_text("- a")
    (tmp_path / "built-in").write_text("a: 1\nrun_id: CANARY")
    with pytest.raises(LyftError) as caught:
        read_variables(
            [tmp_path / name for name in ("list", "built-in", "absent")], ["CANARY", "deployment=x"]
        )
    assert [problem.line for problem in caught.value.problems] == [1, 2, None, None, None]
    assert "CANARY" not in repr(caught.value.problems)
