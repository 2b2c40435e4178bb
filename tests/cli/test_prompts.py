import signal

import pytest

PROMPT = "Only 'yes' approves: "


def answer(shell, keys, *arguments):
    terminal = shell.terminal(*arguments)
    terminal.read(until=PROMPT)
    terminal.type(keys)
    return terminal.wait(), terminal.text


def test_yes_approves_apply_discard_and_destroy(hello):
    with (hello.folder / "hello-events.jsonl").open("a") as events:
        events.write("not JSON\n")
    assert answer(hello, "yes\n", "apply")[0] == 3
    assert "Discarded 1 dead letter." in answer(hello, "yes\n", "dead-letters", "discard")[1]
    assert answer(hello, "yes\n", "destroy")[0] == 0
    assert not (hello.folder / "out").exists()


@pytest.mark.parametrize("keys", ["y\n", "\n", "\x04"], ids=["y", "enter", "ctrl-d"])
def test_any_other_answer_changes_nothing(hello, keys):
    code, text = answer(hello, keys, "apply")
    assert code == 1
    assert text.index("will be created") < text.index(PROMPT) < text.index("nothing was changed")
    assert not (hello.folder / "out").exists()


def test_ctrl_c_at_the_prompt_changes_nothing(hello):
    terminal = hello.terminal("apply")
    terminal.read(until=PROMPT)
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait() == 1
    assert "interrupted" in terminal.text
    assert "Traceback" not in terminal.text
    assert not (hello.folder / "out").exists()


def test_without_a_terminal_only_a_change_needs_the_flag(hello):
    assert "--auto-approve" in hello.run("apply", code=1, stdin=None, input="yes\n").stderr
    hello.run("apply", "--auto-approve")
    assert "No changes." in hello.run("apply").stdout
    assert "--auto-approve" in hello.run("destroy", code=1).stderr
    assert (hello.folder / "out").exists()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_declined(hello, no_color):
    hello.env["NO_COLOR"] = no_color
    terminal = hello.terminal("plan")
    assert terminal.wait() == 0
    assert ("\x1b" in terminal.text) == (not no_color)
    assert not no_color or max(map(len, terminal.text.splitlines())) <= 80
