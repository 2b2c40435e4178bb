import json
import os
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.model.ledger import DEAD, GAPS, READ, Failed, Origin
from lyftctl.sdk.progress import Commit
from tests.support.project import eventually, files, fill, lines, numbered, to_file

FAILS = {"filter": {"how": {"expression": "id + 1"}}}
KIB = 1024


@pytest.fixture
def disk(small_disk):
    return small_disk("state")


def free(folder):
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def checkpoints(project):
    (path,) = project.root.glob("state/runs/*/checkpoints.db")
    return path


def plant(project, letters):
    """As a job would commit them."""
    counts = Counter((letter.step, name) for letter in letters for name in (READ, DEAD))
    counts.update((letter.step, GAPS) for letter in letters if letter.gap)
    with Checkpoints.open(checkpoints(project)) as saved:
        saved.commit(Commit(counts=counts, dead=letters))


def assert_sound(project, **expected):
    status = project.status()
    assert (status.ledger.unexplained, status.ledger.dead_letters) == (0, status.dead_letters)
    assert {name: getattr(status.ledger, name) for name in expected} == expected
    with closing(sqlite3.connect(checkpoints(project))) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_job_whose_dead_letters_fill_the_disk_goes_on_after_each_discard(project, disk):
    def at_rest():
        job = project.job("copy")
        return job.state in ("blocked", "finished") and job

    project.write("in.jsonl", lines(*(id.ljust(150) for id in numbered(6000))))
    project.copy_flow(actions=[FAILS])
    project.apply("--detach")
    rounds = 0
    while cause := eventually(at_rest).cause:
        assert "disk is full" in cause
        read, rounds = project.status().ledger.read, rounds + 1
        project.run("dead-letters", "discard", "--auto-approve")
        eventually(lambda read=read: project.status().ledger.read > read or read == 6000)
    project.run("dead-letters", "discard", "--auto-approve")
    assert rounds and checkpoints(project).stat().st_size < 100 * KIB
    assert_sound(project, dropped=6000)


def test_discard_gives_space_back_on_a_disk_with_no_free_byte_also_through_a_kill(project, disk):
    steps = {name: {"input": files(f"{name}.jsonl"), "output": to_file(f"out/{name}")} for name in "ab"}
    project.write("a.jsonl", "")
    project.write("b.jsonl", "")
    project.workflow(steps)
    project.apply()
    origin = Origin("a", "a.jsonl", "1")
    plant(project, [Failed("a", "no", origin, raw="x" * 200)] * 1500)
    plant(project, [Failed("b", "no", origin, raw="x" * 600 * KIB)])
    fill(disk)
    project.arm("after-write-off")
    assert project.spawn("dead-letters", "discard", "--step", "a", "--auto-approve").wait() == -9
    assert 1 < project.status().dead_letters < 1501
    assert_sound(project)
    project.run("dead-letters", "discard", "--step", "a", "--auto-approve")
    assert free(disk) > 350 * KIB  # though there was no room to copy the letter that stays
    assert [len(letter.raw) for letter in project.dead_letters()] == [600 * KIB]
    fill(disk)
    project.run("dead-letters", "discard", "--auto-approve")
    assert free(disk) > 550 * KIB
    assert_sound(project, dropped=1501)
    assert "remove dead-letters (1 event)" in project.run("journal").text


def test_a_replay_goes_through_on_a_full_disk_and_gives_its_space_back(project, disk):
    project.write("in.jsonl", lines(*numbered(2500)))
    project.copy_flow(actions=[FAILS])
    project.apply(code=3)
    project.copy_flow()
    project.apply(code=3)
    fill(disk)
    project.run("dead-letters", "replay", "--timeout", "60s")
    assert project.ids() == numbered(2500) and free(disk) > 500 * KIB
    assert_sound(project, dead_letters=0)


@pytest.fixture
def applied(project):
    project.write("in.jsonl", "")
    project.copy_flow()
    project.apply()
    return project


def test_a_gap_is_listed_as_one_and_no_replay_is_offered(applied):
    origin = Origin("copy", "logs/app.log", "1", offset=4096, length=12345)
    plant(applied, [Failed("copy", "the file is gone", origin, replayable=False, gap=True)])
    text = applied.run("dead-letters", "list").text
    assert "#1 is a gap" in text and "12,345 bytes of logs/app.log, from offset 4096" in text
    assert "replay" not in text and "dead-letters discard" in text
    assert "left #1 at step copy: it is a gap" in applied.run("dead-letters", "replay", code=3).text
    plant(applied, [Failed("copy", "no", origin, {"id": "a"})])
    assert "dead-letters replay" in applied.run("dead-letters", "list").text
    applied.run("dead-letters", "discard", "--auto-approve")
    applied.run("status", "--check")


def test_a_listing_is_plain_json_with_every_key_and_every_digit(applied):
    assert applied.json("dead-letters", "list")["dead_letters"] == []
    event = {"id": "caf\xe9 \U0001f600 \x9b\x7f\n", "empty": {}, "list": [[], 1.5]}
    applied.write("in.jsonl", json.dumps(event) + '\n{"id":"b","at":1700000000.123456789}\n')
    applied.copy_flow(actions=[FAILS])
    applied.apply(code=3)
    text = applied.run("dead-letters", "list", "--json", "--id", 1).stdout
    assert text == json.dumps(json.loads(text), indent=2) + "\n"
    record = json.loads(text)["dead_letters"][0]["record"]
    assert (record["event"], record["raw"], record["origin"]["child"]) == (event, None, "")
    for options in ([], ["--json"]):
        assert "1700000000.123456789" in applied.run("dead-letters", "list", *options).stdout


def test_memory_does_not_grow_with_the_letters_and_a_closed_pipe_ends_the_listing(applied):
    plant(applied, [Failed("copy", "no", Origin("copy", "in", "1"), raw="x" * 200 * KIB)] * 600)
    listing = applied.spawn("dead-letters", "list", "--json")
    assert len(listing.stdout.read(500 * 200 * KIB)) == 500 * 200 * KIB
    with open(f"/proc/{listing.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    listing.stdout.close()
    assert (listing.stderr.read(), listing.wait()) == ("", 0)
    assert peak < 100 * KIB  # in KiB, and so less than what it has written
