from collections import Counter

import pytest

from lyftctl.codecs.decoding import decode
from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.engine.checkpoints.run_store import FolderRunStore
from lyftctl.engine.queues.replay import REPLAY, Replay, Request
from lyftctl.model.errors import JobBlocked
from lyftctl.model.ledger import WRITTEN_OFF, Failed, Origin
from lyftctl.model.manifest import JobSpec, StepSpec
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext

ORIGIN = Origin("s", "in.jsonl", "g", 7, "/2")


def replaying(record, *tokens):
    checkpoints = Checkpoints.in_memory()
    checkpoints.commit(Commit({("s", REPLAY + token): Request(1) for token in tokens}, dead=[record]))
    job = JobSpec("s", [StepSpec("s")])
    return checkpoints, Replay(
        JobContext(None, FolderRunStore(None, "run"), checkpoints.read(), job, checkpoints, print)
    )


def test_a_multi_line_record_comes_back_whole_with_its_origin():
    _, source = replaying(Failed("s", "why", ORIGIN, raw='{"a":\n1}'), "one")
    batch, _ = decode(source.take(100).chunk, "run")
    assert (batch.events, batch.table.origin(0)) == ([{"a": 1}], ORIGIN)


def test_requests_that_overlap_give_a_letter_once_and_not_its_next_failure():
    record = Failed("s", "why", ORIGIN, {"a": 1})
    checkpoints, source = replaying(record, "one", "two")
    resolved = []
    while not source.exhausted():
        changes = source.take(100).changes
        resolved += changes.resolved
        changes.dead += [record] * len(changes.resolved)
        checkpoints.commit(changes)
        source.committed(changes)
    assert resolved == [1]


def test_a_letter_discarded_in_flight_fails_the_replays_commit():
    checkpoints, source = replaying(Failed("s", "why", ORIGIN, {"a": 1}), "one")
    changes = source.take(100).changes
    changes.counts["s", "delivered"] = 1
    checkpoints.commit(Commit(counts=Counter({("s", WRITTEN_OFF): 1}), resolved=[1]))
    with pytest.raises(JobBlocked):
        checkpoints.commit(changes)
    assert checkpoints.read().counts == {"s": {WRITTEN_OFF: 1}}
