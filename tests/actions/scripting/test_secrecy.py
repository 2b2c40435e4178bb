import json

from tests.support.project import lines

SCRIPT = """function transform(event, {bindings, lyft}) {
    if (event.id === "stores") lyft.store.set("cached", {header: "Bearer " + bindings.key});
    if (event.id === "splits") return [{id: "part", [bindings.key]: lyft.base64_encode(bindings.key)}];
    event.debug = `sent ${bindings.key} to ${bindings.key}s`;
    return event;
}"""


def deploy(project, events, code=0, **options):
    project.env["LYFTCTL_SECRET_T_K"] = "hunter2"
    project.write("in.jsonl", events)
    script = {"source": SCRIPT, "bindings": {"key": "${secret|t/k}"}, **options}
    project.copy_flow(actions=[{"java-script": script}])
    return project.apply(code=code).text


def test_a_script_can_put_a_secret_in_neither_an_event_nor_its_store(project):
    own = {"id": "own", "said": "hunter2"}
    said = deploy(project, lines("stores", "splits") + json.dumps(own) + "\n", code=3)
    assert project.events() == [
        {"id": "part", "[secret]": "[secret]"},
        own | {"debug": "sent [secret] to hunter2s"},
    ]
    assert "a secret cannot be stored" in project.dead_letters()[0].reason
    assert "masked a secret in a result: 3" in said


def test_a_script_may_be_allowed_to_reveal_its_secrets(project):
    deploy(project, lines("stores"), **{"reveal-secrets": True})
    assert project.ids(field="debug") == ["sent hunter2 to hunter2s"]


def test_apply_says_how_often_a_merge_kept_an_old_value(project):
    project.write("in.jsonl", lines("e1", "e2"))
    project.copy_flow(actions=[{"java-script": {"source": "function transform() { return {id: '****'} }"}}])
    assert "kept an old value (`merge: unless-exists`): 2" in project.apply().text
