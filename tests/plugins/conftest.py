from pathlib import Path

import pytest

from tests.support.plugins import Packages
from tests.support.project import lines

ACME = (Path(__file__).parent / "acme.py").read_text()
OFFERS = {
    "inputs": {"journal": "Journal"},
    "actions": {"tag": "Tag"},
    "outputs": {"drawer": "Drawer", "courier": "Courier"},
}


@pytest.fixture
def packages(project, tmp_path, monkeypatch):
    made = Packages(tmp_path / "packages")
    project.env["PYTHONPATH"] = str(made.folder)
    monkeypatch.setenv("PYTHONPATH", str(made.folder))
    return made


@pytest.fixture
def acme(project, packages):
    """Installs acme.py as a plugin, and gives a function that installs it again with more code after it."""

    def install(more="", version="1.0"):
        packages.install(f"{ACME}\n{more}\n", version, **OFFERS)

    install()
    project.write("in.jsonl", lines("a", "b"))
    return install
