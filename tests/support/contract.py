"""What the built-in connectors' contracts share."""

import json
from contextlib import contextmanager

from tests.support import warm


class Warm:
    """Goes before a contract among the bases, so that its commands skip the imports."""

    run_command = staticmethod(warm.run)


def events_in(paths):
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


@contextmanager
def taken_away(path):
    """As if its disk had been unplugged."""
    away = path.rename(path.parents[1] / "away")
    yield
    away.rename(path)


@contextmanager
def cut(relay):
    relay.cut = True
    yield
    relay.cut = False
