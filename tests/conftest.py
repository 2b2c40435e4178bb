import os

import pytest

# Without cached bytecode, every job would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
pytest.register_assert_rewrite("tests.support")

from tests.support.project import Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.close()


@pytest.fixture
def router(project):
    project.example("log-router")
    return project
