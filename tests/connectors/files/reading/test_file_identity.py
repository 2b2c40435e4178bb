"""Many quick worlds against the input alone. test_log_world.py plays a few against a whole job."""

import os
import random
from collections import Counter

import pytest

from lyftctl.connectors.files.reading import follower
from tests.connectors.files.reading.tail import Tail
from tests.support.log_world import PATH, World

SEEDS = range(*map(int, os.environ.get("LYFTCTL_TEST_SEEDS", "0:4").split(":")))


@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
def test_each_line_is_read_once_whenever_the_input_looks(tmp_path, monkeypatch, seed, follow):
    monkeypatch.setattr(follower, "GRACE_SECONDS", 0)
    chance = random.Random(seed)
    world = World(tmp_path, chance, logs=3)
    log, lines = Tail(tmp_path, chance.choice([PATH, PATH, "logs/*"]), follow=follow), []

    def read_a_little():
        log.look() if log.source and follow else log.restart()
        for _ in range(chance.randrange(8)):
            lines.extend(log.take(chance.choice([50, 5000])) or ())

    def fall_behind():
        if log.source:
            log.source.take(100)  # it is never committed
        log.stop()

    for _ in range(60):
        step = chance.choice(
            [world.write] * 4 + [world.rotate] * 3 + [world.copy, fall_behind, read_a_little] * 2
        )
        if step in (read_a_little, fall_behind):
            world.history.append(step.__name__)
        step()
    world.come_to_rest()
    log.restart()
    lines += log.read()
    log.stop()
    world.close()
    story = "\n".join([log.input.path, *world.history])
    assert (Counter(world.written) - Counter(lines), Counter(lines) - Counter(world.written)) == ({}, {}), (
        story
    )
    assert log.dead_letters() == [] and log.checkpoints.marks(["read"], "doubt:", dict) == {}, story
