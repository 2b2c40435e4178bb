from pathlib import Path

from tests.support.project import lines

CANARY = "CANARY-71"
SCRIPT = """function transform(event, ctx) {
  if (event.id === "bad") throw new Error("with " + ctx.bindings.key);
  return {length: ctx.bindings.key.length};
}"""


def test_a_secret_is_stored_for_its_owner_alone_and_listed_by_name(project):
    stored = project.run("secret", "set", "t/k", input=CANARY + "\n")
    path = Path(project.env["LYFTCTL_SECRETS_DIR"], "t/k")
    assert (path.read_text(), path.stat().st_mode & 0o777) == (CANARY, 0o600)
    assert project.run("secret", "list").stdout == "t/k\n" and CANARY not in stored.text
    project.run("secret", "remove", "t/k")
    assert project.json("secret", "list")["secrets"] == []


def test_bad_names_and_values_are_refused_without_being_repeated(project):
    for arguments in (["../k"], ["t/.."], [CANARY], ["t/k", CANARY]):
        assert CANARY not in project.run("secret", "set", *arguments, input="x", code=1).text
    assert "empty" in project.run("secret", "set", "t/k", input="\n", code=1).text


def test_only_the_reference_is_ever_stored_or_shown(project):
    project.write("in.jsonl", lines("e1", "bad"))
    project.copy_flow(actions=[{"java-script": {"source": SCRIPT, "bindings": {"key": "${secret|t/k}"}}}])
    assert "not set" in project.run("plan").text
    assert "lyftctl secret set t/k" in project.apply(code=1).text
    project.env["LYFTCTL_SECRET_T_K"] = CANARY
    said = project.run("plan", "--out", "p").text
    assert "resolves  t/k" in said and "handed to" in said
    said += project.run("apply", "p", code=3).text
    assert project.events() == [{"id": "e1", "length": 9}]
    assert "with [secret]" in project.dead_letters()[0].reason
    for command in (["status"], ["logs"], ["journal"], ["show"], ["dead-letters", "list"]):
        said += project.run(*command).text
    project.assert_absent(CANARY, said)
    del project.env["LYFTCTL_SECRET_T_K"]
    project.destroy("--discard-undelivered")
