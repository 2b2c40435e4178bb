import json
import os
import subprocess
import sys

import pytest

from lyftctl.control.authoring.scaffold import scaffold
from tests.support import warm

COMMAND = [sys.executable, "-m", "lyftctl"]


class Terminal:
    """A command on a pseudo-terminal, 80 columns wide."""

    def __init__(self, arguments, **options):
        self._screen, tty = os.openpty()
        self.process = subprocess.Popen([*COMMAND, *arguments], stdin=tty, stdout=tty, stderr=tty, **options)
        self.text = ""
        os.close(tty)

    def read(self, until=None):
        seen = b""
        while until is None or until.encode() not in seen:
            try:
                seen += os.read(self._screen, 65536)
            except OSError:  # how Linux reports that the other end has closed
                break
        self.text += seen.decode()
        assert until is None or until in self.text, self.text

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def wait(self):
        self.read()
        os.close(self._screen)
        return self.process.wait()


class Shell:
    """Runs lyftctl in one folder, and fails on any traceback."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("LYFTCTL_", "NO_COLOR"))}
        self.env["TERM"] = "xterm"

    def run(self, *arguments, code=0, **streams):
        if streams:
            streams = {
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
            } | streams
            done = subprocess.run([*COMMAND, *arguments], cwd=self.folder, env=self.env, text=True, **streams)
        else:
            done = warm.run(list(map(str, arguments)), self.folder, self.env)
        assert "Traceback" not in done.stderr
        assert done.returncode == code, f"{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, code=0):
        document = json.loads(self.run(*arguments, "--json", code=code).stdout)
        assert (document["version"], document["ok"]) == (1, code in (0, 2))
        return document

    def terminal(self, *arguments):
        return Terminal(arguments, cwd=self.folder, env=self.env)


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def hello(shell):
    """A shell in a folder that holds what `init` writes."""
    scaffold(shell.folder)
    yield shell
    shell.run("destroy", "--all", "--if-exists", "--auto-approve", "--discard-undelivered")
