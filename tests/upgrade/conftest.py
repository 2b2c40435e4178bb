"""The first release, built from this repository's history, and installed where a test can upgrade it."""

import compileall
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import SECRET_KEY
from tests.support.project import REPOSITORY

FIRST_RELEASE = "5c9f674"


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    command = ["git", "-C", REPOSITORY, "archive", FIRST_RELEASE, "lyftctl"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip(f"the commit {FIRST_RELEASE} is not in this clone")
    folder = tmp_path_factory.mktemp("first-release")
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder / "lyftctl"


class Installation:
    """A virtual environment with a lyftctl of its own. It borrows the libraries that pytest has."""

    def __init__(self, folder, package, project):
        venv.create(folder, symlinks=True)
        self.python, self._project = str(folder / "bin/python"), project
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib") + os.linesep)
        self._package = shutil.copytree(package, packages / "lyftctl")

    def run(self, *args, code=0):
        command = [self.python, "-P", "-m", "lyftctl", *args]
        project = self._project
        done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def upgrade(self):
        """As `pip install` does it: the processes that are running lose the modules that they came from."""
        shutil.rmtree(self._package)
        shutil.copytree(REPOSITORY / "lyftctl", self._package)


@pytest.fixture
def old(first_release, project, tmp_path):
    return Installation(tmp_path / "venv", first_release, project)


@pytest.fixture
def old_settings(project, old, plain_nomad, s3, monkeypatch):
    """The group `a1` is pinned to a node that runs `old`. Version 0.1.0 knew neither TLS nor ACLs."""
    monkeypatch.setenv("LYFTCTL_SECRET_S3_KEY", SECRET_KEY)
    group = {"address": plain_nomad.address, "node-pool": "a", "node": "a1", "python": old.python}
    settings = {"groups": {"a1": {"nomad": group}}, "checkpoints": {"s3": s3.options}}
    project.write("lyftctl.yaml", yaml.safe_dump(settings))
