"""An input of ready events, read through `Offsets` into real checkpoints."""

import base64

import pytest

from lyftctl.codecs.decoding import decode
from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.model.text import total_of
from lyftctl.sdk.offsets import BadRecord, Offsets
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import Site

RECORDS = [(0, {"id": "a"}), (1, {"id": "line\nbreak"}), (5, {"id": "c"}), (9, {"id": "d"})]


@pytest.fixture
def checkpoints(project):
    with Checkpoints.open(project.write("checkpoints", Checkpoints.blank())) as saved:
        yield saved


def offsets_of(checkpoints, step="read"):
    return Offsets(Site(None, None, checkpoints.read()), step)


def take(offsets, budget=1000, partition="p"):
    return offsets.take(partition, (it for it in RECORDS if it[0] >= offsets.next(partition)), budget)


def keys(taken):
    batch, _ = decode(taken.chunk, "run")
    return [batch.key(index, "send") for index in range(len(batch))]


def test_reading_goes_on_from_the_last_commit_with_the_same_keys(checkpoints):
    whole, offsets = take(offsets_of(checkpoints)), offsets_of(checkpoints)
    first, _uncommitted = take(offsets, budget=1), take(offsets, budget=1)
    checkpoints.commit(first.changes)

    again = offsets_of(checkpoints)
    rest = take(again)
    assert decode(rest.chunk, "run")[0].events == [event for _, event in RECORDS[1:]]
    assert keys(first) + keys(rest) == keys(whole)
    assert take(again) is None


def test_no_two_partitions_or_inputs_share_a_key(checkpoints):
    places = [("read", "p"), ("read", "q"), ("other", "p")]
    found = [key for step, name in places for key in keys(take(offsets_of(checkpoints, step), 1000, name))]
    assert len(set(found)) == 3 * len(RECORDS)


def test_a_renamed_input_keeps_its_keys(checkpoints):
    before = keys(take(offsets_of(checkpoints)))
    checkpoints.commit(Commit(renamed={"read": "new"}))
    assert keys(take(offsets_of(checkpoints, "new"))) == before


def test_a_bad_record_is_rejected_with_its_offset_and_bytes(checkpoints):
    offsets = offsets_of(checkpoints)
    taken = offsets.take("p", [(3, {"id": "a"}), (4, BadRecord("not Avro", b"\xff"))], 1000)
    batch, (failed,) = decode(taken.chunk, "run")
    assert batch.events == [{"id": "a"}]
    assert (failed.reason, failed.origin.line, base64.b64decode(failed.raw_base64)) == (
        "not Avro",
        4,
        b"\xff",
    )
    assert offsets.next("p") == 5


def test_the_backlog_is_in_the_input_s_own_unit(checkpoints):
    checkpoints.commit(take(offsets_of(checkpoints), budget=1).changes)
    backlog = offsets_of(checkpoints).backlog({"p": 10, "q": 0})
    assert backlog.unread == {"p": 9, "q": 0}
    assert total_of([(2048, "byte"), (backlog.total, backlog.unit)]) == "2.0 KiB and 9 messages"
