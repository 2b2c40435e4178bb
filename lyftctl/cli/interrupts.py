"""Keeps Ctrl-C from being lost.

Python drops an exception that is raised in a finalizer, and one runs after every import.
"""

import signal
import sys

RETRY_SECONDS = 0.05


def never_lose() -> None:
    sys.unraisablehook = _on_dropped


def _on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    if dropped.exc_type is KeyboardInterrupt:
        # By a timer, since one that is raised here would be dropped as well.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, RETRY_SECONDS)
    else:
        sys.__unraisablehook__(dropped)
