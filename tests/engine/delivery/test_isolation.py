import asyncio
import random
import time
from itertools import accumulate, combinations, pairwise, product

import pytest

from lyftctl.engine.delivery.isolation import Isolator
from lyftctl.sdk.delivery.attempts import Refused, Retryable
from lyftctl.sdk.delivery.backoff import Backoff

PATIENCE = 1000


class StillHolding(Exception):
    pass


class Destination:
    """Events are numbers. `is_down` takes the number of the request, its events and its key."""

    def __init__(self, poison=(), is_down=lambda *_: False, outage=Retryable):
        self.poison, self.is_down, self.outage = set(poison), is_down, outage
        self.requests, self.stored, self.blamed = [], [], []

    async def post(self, events, key):
        self.requests.append((key, tuple(events)))
        if len(self.requests) > PATIENCE:
            raise StillHolding
        if self.is_down(len(self.requests) - 1, events, key):
            raise self.outage("down")
        if self.poison.intersection(events):
            raise Retryable("poison")
        self.stored += events

    async def send(self, *sizes):
        async def look_ahead():
            return batches

        batches = [(list(range(*ends)), f"{ends[0]}-") for ends in pairwise([0, *accumulate(sizes)])]
        isolator = Isolator(self.post, look_ahead, lambda error: None, Backoff(base="0s"))
        while batches:
            events, key = batches.pop(0)
            verdicts = await isolator.deliver(events, key)
            self.blamed += [event for event, verdict in zip(events, verdicts, strict=True) if verdict]
        assert self.blamed == sorted(self.poison)
        stored = iter(self.stored)
        assert all(event in stored for event in range(sum(sizes)) if event not in self.poison), "out of order"
        assert len(dict(self.requests)) == len(set(self.requests)), "one key for different events"
        return self


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.mark.parametrize("sizes", [(2,), (3,), (8,), (1, 1, 1), (2, 2), (3, 1, 3)])
def test_a_poison_event_is_blamed_wherever_it_stands(run, sizes):
    for poison in range(sum(sizes)):
        stored = run(Destination([poison]).send(*sizes)).stored
        assert list(dict.fromkeys(stored)) == sorted(set(stored))


def test_several_poison_events_are_blamed_also_side_by_side(run):
    for poison in (*combinations(range(7), 2), *combinations(range(7), 3), range(1, 7)):
        run(Destination(poison).send(7))
    run(Destination(range(3, 23)).send(3, 20, 3))
    for poison in combinations(range(6), 3):
        run(Destination(poison).send(2, 1, 1, 2))


def test_a_lone_event_is_held_while_nothing_shows_that_the_destination_works(run):
    destination = Destination([0])
    with pytest.raises(StillHolding):
        run(destination.send(1))
    assert set(destination.requests) == {("0-", (0,))}


def test_a_witness_that_overtook_is_sent_again_under_a_key_that_is_not_known(run):
    def after_an_outage_of(length):
        destination = Destination(
            is_down=lambda number, _, key: number < length or key in dict(destination.requests[length:-1])
        )
        return destination

    for length in range(40):
        run(after_an_outage_of(length).send(1, 1, 2))


def test_nothing_is_repeated_while_there_are_events_behind_the_poison(run):
    for poison in range(1, 19):
        assert len(run(Destination([poison]).send(20)).stored) == 19
    for poison in range(6):
        assert len(run(Destination([poison]).send(1, 1, 1, 1, 4)).stored) == 7


@pytest.mark.parametrize("outage", [Retryable, Refused])
def test_an_outage_that_begins_and_ends_anywhere_changes_no_verdict(run, outage):
    for poison, start, length in product([(), [0], [3], [4], [7]], range(25), [1, 2, 3, 5, 8, 13, 40]):
        down = range(start, start + length)
        run(Destination(poison, lambda number, *_, down=down: number in down, outage).send(3, 1, 4))


def test_a_batch_that_an_outage_held_is_delivered_whole_under_its_key(run):
    for length in range(40):
        destination = run(Destination(is_down=lambda number, *_, length=length: number < length).send(9))
        assert destination.requests[-1] == destination.requests[0] and len(destination.stored) <= 10


def test_regular_flapping_blames_no_event(run):
    for period, up in product(range(2, 13), (1, 2)):
        for phase, size in product(range(period), (1, 2, 3, 9)):
            flaps = Destination(is_down=lambda number, *_, at=phase, n=period, up=up: (number + at) % n >= up)
            run(flaps.send(size, size))


def test_a_destination_that_fails_half_of_all_requests_blames_no_event(run):
    chance = random.Random(1)
    run(Destination(is_down=lambda *_: chance.random() < 0.5).send(*[20] * 200))


def test_an_outage_is_not_hidden_by_repeats_that_are_answered_from_a_cache(run):
    destination = Destination(is_down=lambda number, events, key: key != "0-")
    with pytest.raises(StillHolding):
        run(destination.send(9, 9))
    assert destination.stored == list(range(9))


def test_a_witness_waits_for_retry_after_too(run):
    times = []

    def is_down(number, *_):
        times.append(time.monotonic())
        return number < 2

    destination = run(Destination(is_down=is_down, outage=lambda text: Retryable(text, 0.05)).send(2))
    assert destination.requests[2][1] == (0,) and times[2] - times[1] >= 0.05
