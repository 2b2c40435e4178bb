import subprocess

from tests.support.project import REPOSITORY
from tests.support.tools import require


def test_the_github_workflow_passes_actionlint():
    command = [require("actionlint"), REPOSITORY / "examples/ci/github-actions.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
