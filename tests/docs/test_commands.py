"""Runs each page's `sh` blocks in order, in a copy of the log router's folder."""

import configparser
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.project import LYFTCTL, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
APPLY = "lyftctl apply --auto-approve"
EDIT = """sed -i 's/== "critical"/== "error"/' log-router.lyft.yaml"""
TAKEN_FOR_GRANTED = {
    "ci.md": [APPLY, f"ln -s {shlex.quote(str(REPOSITORY / 'examples'))} examples"],
    "impact.md": [APPLY, EDIT],
    "recovery.md": [APPLY],
    "versions.md": [APPLY, "echo workers: 1 >> log-router.lyft.yaml", APPLY],
    "workflows.md": ["echo made-up > token.txt"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run(project, line, folder):
    """Returns what it printed, and the folder that it ends in."""
    code = int(match[1]) if (match := re.search(r"# exits (\d)", line)) else 0
    if line.startswith("lyftctl ") and not re.search("[<>|&]", line):
        return project.run(*shlex.split(line, comments=True)[1:], code=code, cwd=folder).stdout, folder
    env = project.env | {"PATH": f"{Path(LYFTCTL).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-c", line], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == code, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout, folder / line.partition("&& cd ")[2]


@pytest.mark.parametrize("page", [it for it in PAGES if blocks(it, "sh")], ids=lambda page: page.name)
def test_the_commands_work_as_written(router, page):
    folder = router.root
    for line in TAKEN_FOR_GRANTED.get(page.name, []) + "".join(blocks(page, "sh")).splitlines():
        printed, folder = run(router, line, folder)
    if page.name == "README.md":
        (shown,) = blocks(page, "text")
        assert [line for line in shown.splitlines() if line not in printed.splitlines()] == []


def test_every_link_leads_somewhere():
    for page in [*PAGES, *REPOSITORY.glob("docs/reference/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / target if target else page).read_text().replace("'", "")
            assert not anchor or re.search(rf"^#+ {anchor.replace('-', '[ -]')}$", text, re.I | re.M), (
                page,
                anchor,
            )


def test_every_source_file_that_a_page_names_exists():
    for page in PAGES:
        for path in re.findall(r"`((?:\w+/)+(?:[\w*]+/)*\w+\.py)`", page.read_text()):
            assert any(REPOSITORY.glob(path)) or (REPOSITORY / "lyftctl" / path).exists(), (page.name, path)


def test_the_systemd_unit_asks_for_the_network_that_it_waits_for():
    """`After` only orders units: without `Wants`, nothing would start the target."""
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(*blocks(REPOSITORY / "docs/operations.md", "ini"))
    assert unit["Unit"]["Wants"] == unit["Unit"]["After"] == "network-online.target"
