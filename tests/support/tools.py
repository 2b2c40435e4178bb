"""Programs that some tests run."""

import os
import shutil

import pytest


def require(program: str) -> str:
    """Its path. Without it the test is skipped, but in CI it fails, where a skip would go unseen."""
    if path := shutil.which(program):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{program} is not on the PATH")
