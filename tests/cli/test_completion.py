import pytest


def offered(shell, typed):
    words = f"lyftctl {typed}"
    asking = {"_LYFTCTL_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    usual, shell.env = shell.env, shell.env | asking
    try:
        return shell.run().stdout.split()
    finally:
        shell.env = usual


def test_commands_are_offered(shell):
    assert offered(shell, "de") == ["destroy", "deployment", "dead-letters"]


def test_each_argument_is_offered_the_names_that_suit_it(hello):
    for prefix in ("gone-", "up-"):
        hello.run("apply", "--auto-approve", "--prefix", prefix)
    hello.run("destroy", "gone-hello", "--auto-approve")
    hello.run("deployment", "create", "hello", "--prefix", "new-")
    (status,) = hello.json("status", "up-hello")["deployments"]
    current, ever = ["new-hello", "up-hello"], ["gone-hello", "new-hello", "up-hello"]
    expected = {
        "status ": current,
        "destroy ": current,
        "plan --deployment ": current,
        "apply --deployment u": ["up-hello"],
        "audit ": ever,
        "journal ": ever,
        "workflow show ": ["hello"],
        "deployment create ": ["hello"],
        "logs --job ": sorted(job["name"] for job in status["jobs"]),
        "logs new-hello --job ": [],
        "dead-letters replay up-hello --step ": sorted(status["steps"]),
        "status --state elsewhere ": [],
    }
    assert {typed: offered(hello, typed) for typed in expected} == expected


@pytest.mark.parametrize("home", ["~", "$HOME"])
def test_the_state_is_found_as_the_shell_would_expand_it(hello, home):
    hello.env["HOME"] = str(hello.folder)
    for command in ("workflow upsert hello.lyft.yaml", "workflow publish hello", "deployment create hello"):
        hello.run(*command.split(), "--state", "mine")
    assert offered(hello, f"status --state {home}/mine ") == ["hello"]


def test_stored_secrets_are_offered(shell):
    shell.env["LYFTCTL_SECRETS_DIR"] = str(shell.folder / "secrets")
    shell.run("secret", "set", "api/token", stdin=None, input="a long value")
    assert offered(shell, "secret remove ") == ["api/token"]
