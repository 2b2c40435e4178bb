"""Named places where a test can have a process killed, to show that recovery works from each."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

VARIABLE = "LYFTCTL_TEST_CRASH"
"""Names a folder. A process that reaches a point dies if it can remove the file `armed/POINT` there."""


@contextmanager
def crash_points(name: str) -> Iterator[None]:
    """Puts the points `before-NAME` and `after-NAME` on either side of an effect."""
    _reach(f"before-{name}")
    yield
    _reach(f"after-{name}")


def _reach(point: str) -> None:
    if folder := os.environ.get(VARIABLE):
        with open(os.path.join(folder, "reached"), "a") as reached:
            reached.write(point + "\n")
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, "armed", point))
            os.kill(os.getpid(), signal.SIGKILL)
