import os

import pytest

# Without cached bytecode, every job would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
pytest.register_assert_rewrite("tests.support")

from tests.support.project import Project  # noqa: E402
from tests.support.server import Server  # noqa: E402


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.close()


@pytest.fixture
def router(project):
    project.example("log-router")
    return project


@pytest.fixture
def serve():
    """Starts a Server, and stops it after the test."""
    servers = []

    def start(answer):
        servers.append(Server(answer))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
