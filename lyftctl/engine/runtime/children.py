"""Child processes that die with their parent."""

import os
import signal
import traceback
from collections.abc import Callable

from lyftctl.engine.storage.disk import LIBC

_PR_SET_PDEATHSIG = 1


def fork(body: Callable[[], int]) -> int:
    """Run the function in a child, which exits with what it returns. Gives the child's pid."""
    parent = os.getpid()
    if pid := os.fork():
        return pid
    code = 1
    try:
        LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            code = body()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def wait(pid: int) -> int:
    """The exit code, or minus the signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def ending(code: int) -> str:
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
