import base64

from tests.support.project import lines, numbered


def queued(project, ids):
    """The segment that holds these events, with no job running."""
    project.write("in.jsonl", lines("e0"))
    project.edge_flow()
    project.apply()
    project.write("out/events.jsonl", lines("xx"))  # blocks the reader
    project.append("in.jsonl", lines(*ids))
    project.run("start", "flow")
    project.wait_for("read", "finished")
    project.run("stop", "flow")
    project.write("out/events.jsonl", lines("e0"))
    return max((project / "out/spool").glob("*.seg"), key=lambda path: path.stat().st_size)


def test_half_a_record_at_the_end_is_no_loss(project):
    segment = queued(project, numbered(10))
    segment.write_bytes(segment.read_bytes() + b'{"id":"e1')
    project.apply()
    assert project.ids() == numbered(11, start=0)
    assert not list((project / "out/spool").glob("*.seg"))


def test_a_damaged_event_is_set_aside_and_the_rest_delivered(project):
    segment = queued(project, numbered(10))
    segment.write_bytes(segment.read_bytes().replace(b'"e5"', b'"X5"'))
    project.apply(code=3)
    assert project.ids() == [id for id in numbered(11, start=0) if id != "e5"]
    (letter,) = project.dead_letters()
    assert segment.name in letter.reason and letter.origin.line == 6
    assert base64.b64decode(letter.raw_base64) == b'{"id":"X5"}'


def test_a_damaged_header_costs_one_block_and_every_event_is_accounted_for(project):
    segment = queued(project, numbered(50_000))
    segment.write_bytes(b"X" + segment.read_bytes()[1:])
    project.apply(code=3)
    ledger = project.status().ledger
    assert 0 < ledger.dead_letters < 50_000 and ledger.delivered + ledger.dead_letters == 50_001
    assert len(set(project.ids())) == ledger.delivered


def test_a_deleted_segment_fails_verify(project):
    queued(project, numbered(3)).unlink()
    assert "the ledger has 3 pending" in project.run("verify", code=3).text
    assert project.status().faults == ["the edge out/spool has lost 3 waiting events"]


def test_other_users_cannot_read_what_waits_in_an_edge(project):
    assert queued(project, ["e1"]).stat().st_mode & 0o077 == 0
