"""One deployment in a temporary folder, driven through the `lyftctl` command."""

import base64
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import CompletedProcess, run
from typing import Any
from urllib.parse import quote

import psutil

from lyftctl.model import secrets
from lyftctl.sdk.system import crash_points

RunCommand = Callable[[list[str], Path, dict[str, str]], CompletedProcess[str]]
"""Runs `lyftctl` with these arguments, in this folder, with this environment."""

SECRET_NAME = "contract/secret"
WORKFLOW = "contract.lyft.yaml"
PATIENCE_SECONDS = 90
"""Only keeps a broken connector from hanging the test."""


def run_installed(arguments: list[str], folder: Path, environment: dict[str, str]) -> CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "lyftctl", *arguments]
    return run(command, cwd=folder, env=environment, input="", capture_output=True, text=True)


def wait_until(condition: Callable[[], object], failure: str, pause: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(pause)


class Trial:
    def __init__(self, root: Path, secret: str, run_command: RunCommand) -> None:
        self.folder, self.secret_file = root / "workflow", root / "secrets" / SECRET_NAME
        self._armed = root / "crashes" / "armed"
        for folder in (self.folder, self.secret_file.parent, self._armed):
            folder.mkdir(parents=True)
        self.secret_file.write_text(secret)
        self._secret, self._run_command = secret, run_command
        self._printed: dict[str, str] = {}
        self._marks = {
            secrets.FOLDER_VARIABLE: str(root / "secrets"),
            crash_points.VARIABLE: str(self._armed.parent),
        }

    def write_workflow(self, input: dict[str, Any], output: dict[str, Any]) -> None:
        steps = {"copy": {"input": input, "output": output}}
        workflow = {"name": "contract", "steps": steps, "expect": {"id": "id"}}
        (self.folder / WORKFLOW).write_text(json.dumps(workflow, indent=2, ensure_ascii=False), "utf-8")

    def run(self, *arguments: str, code: int | None = 0) -> CompletedProcess[str]:
        """Runs a command, which must exit with `code` unless that is None."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LYFTCTL_")}
        done = self._run_command(list(arguments), self.folder, inherited | self._marks)
        command, text = f"`lyftctl {' '.join(arguments)}`", done.stdout + done.stderr
        self._printed[command] = self._printed.get(command, "") + text
        assert "Traceback (most recent call last)" not in text, f"{command} printed a traceback:\n{text}"
        assert code in (None, done.returncode), f"{command} exited {done.returncode}, not {code}:\n{text}"
        return done

    def json(self, *arguments: str, code: int | None = 0) -> Any:
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def apply(self, *arguments: str, code: int | None = 0) -> CompletedProcess[str]:
        return self.run("apply", "--auto-approve", "--timeout", f"{PATIENCE_SECONDS}s", *arguments, code=code)

    def destroy(self, *arguments: str, code: int | None = 0) -> CompletedProcess[str]:
        return self.run("destroy", "--auto-approve", *arguments, code=code)

    def status(self) -> dict[str, Any]:
        (found,) = self.json("status")["deployments"]
        return dict(found)

    def arm(self, *points: str) -> None:
        """The job's process that reads and writes gets SIGKILL when it next reaches each of these."""
        for point in points:
            (self._armed / point).touch()

    def await_crashes(self) -> None:
        wait_until(lambda: not os.listdir(self._armed), "the job never came to a commit", pause=0.005)

    @contextmanager
    def restarts_held(self) -> Iterator[None]:
        """Pauses the job's supervisor, so that a process which crashes is not replaced meanwhile."""
        (job,) = self.status()["jobs"]
        assert job["pid"], f"the job is {job['state']}: {job['cause']}"
        supervisor = psutil.Process(job["pid"])
        supervisor.suspend()
        try:
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                supervisor.resume()

    def processes(self) -> list[psutil.Process]:
        """Those that this trial's commands have started: no other has its folder in their environment."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if self._marks.items() <= (process.info["environ"] or {}).items()
        ]

    def kill_jobs(self) -> None:
        while found := self.processes():
            for process in found:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.01)

    def assert_secret_is_nowhere(self) -> None:
        """In no file of the folder, no command's output and no job's arguments, plain or encoded."""
        plain = self._secret.encode()
        spellings = {plain, quote(self._secret, safe="").encode(), base64.b64encode(plain).rstrip(b"=")}
        leaks = [place for place, data in self._places() if any(it in data for it in spellings)]
        assert not leaks, f"the secret has leaked into: {', '.join(leaks)}"

    def _places(self) -> Iterator[tuple[str, bytes]]:
        yield from ((f"the output of {command}", text.encode()) for command, text in self._printed.items())
        for folder, _, names in os.walk(self.folder):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):  # a running job renames its files
                    yield str(path.relative_to(self.folder)), path.read_bytes()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                yield f"the arguments of process {process.pid}", " ".join(process.cmdline()).encode()
