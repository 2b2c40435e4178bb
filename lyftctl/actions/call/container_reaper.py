"""A process that removes a worker's containers once the worker is dead, however it died.

The worker names each container on a pipe before it makes it, and again when it has removed it. The
kernel closes the pipe when the worker ends. The reaper is in no session or process tree of the job's,
and has none of its marks, so that whatever kills the whole job misses it.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache

from lyftctl.actions.call.docker import Daemon
from lyftctl.model.errors import LyftError

LATE_SECONDS = 3
"""How long to look for a container that the daemon may still be creating."""
OUTAGE_SECONDS = 60


class Reaper:
    """The worker's end."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._names: set[str] = set()
        self._pipe = self._start()

    def watch(self, name: str) -> None:
        self._names.add(name)
        self._tell(f"+{name}")

    def forget(self, name: str) -> None:
        self._names.discard(name)
        self._tell(f"-{name}")

    def _tell(self, line: str) -> None:
        try:
            os.write(self._pipe, f"{line}\n".encode())
        except BrokenPipeError:  # it was killed
            os.close(self._pipe)
            self._pipe = self._start()
            os.write(self._pipe, "".join(f"+{name}\n" for name in self._names).encode())

    def _start(self) -> int:
        theirs, ours = os.pipe()
        subprocess.run(
            [sys.executable, "-P", "-m", __name__, self._address],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if not name.startswith("LYFTCTL_")},
            start_new_session=True,
            check=True,
        )
        os.close(theirs)
        return ours


@cache
def reaper_for(address: str) -> Reaper:
    """One for all of a worker's slots."""
    return Reaper(address)


def _reap(daemon: Daemon) -> None:
    names: set[str] = set()
    for line in sys.stdin:
        (names.add if line[0] == "+" else names.discard)(line[1:].strip())
    died = time.monotonic()
    while names and (waited := time.monotonic() - died) < OUTAGE_SECONDS:
        for name in list(names):
            with suppress(LyftError):
                if daemon.remove(name) or waited > LATE_SECONDS:
                    names.remove(name)
        time.sleep(0.2 if names else 0)


if __name__ == "__main__" and not os.fork():
    _reap(Daemon(sys.argv[1]))
