import base64
import bz2
import codecs
import gzip
import json
import lzma
import os
import shutil

import pytest

from tests.support.project import eventually, files, lines, numbered


def read(project, content, code=0, **options):
    project.write("in.jsonl", content)
    project.copy_flow(input=files(**options))
    return project.apply(code=code)


def test_files_that_start_alike_and_byte_copies_are_all_read(project):
    banner = json.dumps({"id": "x" * 2048}) + "\n"
    project.write("a.log", banner + lines("e1"))
    project.write("b.log", banner + lines("e2"))
    project.copy_flow(input=files("*.log"))
    project.apply()
    project.write("c.log", banner + lines("e1"))
    project.apply()
    assert [id[:2] for id in project.ids()] == ["xx", "e1", "xx", "e2", "xx", "e1"]


def test_a_last_line_needs_no_newline(project):
    project.write("a.log", lines("e1", "e2").strip())
    project.write("b.log", lines("e3").strip())
    project.copy_flow(input=files("*.log"))
    project.apply()
    project.append("b.log", "\n" + lines("e4") + "bad\n")
    project.apply(code=3)
    assert project.ids() == ["e1", "e2", "e3", "e4"]
    assert project.dead_letters()[0].origin.line == 3


def test_a_byte_order_mark_and_crlf_do_not_reach_the_output(project):
    read(project, codecs.BOM_UTF8 + lines("e1", "e2").replace("\n", "\r\n").encode())
    assert (project / "out/events.jsonl").read_text() == lines("e1", "e2")


def test_text_lines_lose_their_ends_and_blank_ones_are_skipped(project):
    read(project, "red\r\n\r\nblue\r\n", json=False)
    assert project.events() == [{"_raw": "red"}, {"_raw": "blue"}]


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_is_cut_only_at_real_newlines(project, codec):
    read(project, "\ufeffone\nĊ\u0a00\u0100\u0a00\n".encode(codec), json=False)
    project.append("in.jsonl", "three\n".encode(codec))
    project.apply()
    assert project.ids(field="_raw") == ["one", "Ċ\u0a00\u0100\u0a00", "three"]


def test_an_undecodable_line_is_a_dead_letter_with_its_bytes(project):
    read(project, b"caf\xe9 open\nnext\n", code=3, json=False)
    (letter,) = project.dead_letters()
    assert "`encoding`" in letter.reason and base64.b64decode(letter.raw_base64) == b"caf\xe9 open"
    assert project.events() == [{"_raw": "next"}]


def test_a_line_past_the_limit_is_one_dead_letter_with_its_place(project):
    big, huge = lines("b" * 200 * 1024), lines("h" * 2 * 1024 * 1024)
    read(project, lines("e1") + big + huge + lines("e4"), code=3, **{"max-line-bytes": "1MiB"})
    project.append("in.jsonl", lines("e5"))
    project.apply(code=3)
    assert [id[:2] for id in project.ids()] == ["e1", "bb", "e4", "e5"]
    (origin,) = (letter.origin for letter in project.dead_letters())
    assert (origin.path, origin.line, origin.offset, origin.length) == (
        "in.jsonl",
        3,
        12 + len(big),
        len(huge) - 1,
    )


def test_a_file_overwritten_in_place_is_read_whole(project):
    read(project, lines("e1", "e2", "e3"))
    project.write("in.jsonl", lines("n1", "n2", "n3", "n4", "n5"))
    assert "read from its start" in project.apply().text
    assert project.ids() == ["e1", "e2", "e3", "n1", "n2", "n3", "n4", "n5"]


@pytest.mark.parametrize("pattern", ["app.log*", "app.log"])
def test_a_file_rotated_while_stopped_is_finished_first(project, pattern):
    project.write("app.log", lines("e1"))
    project.copy_flow(input=files(pattern))
    project.apply()
    project.append("app.log", lines("e2"))
    (project / "app.log").rename(project / "app.log.1")
    project.write("app.log", lines("e3"))
    project.apply()
    assert project.ids() == ["e1", "e2", "e3"]


def test_an_archive_inherits_the_position_of_its_original(project):
    project.write("app.log", lines("e1", "e2"))
    project.copy_flow(input=files("app.log*"))
    project.apply()
    project.write("app.log.1.gz", gzip.compress(lines("e1", "e2", "e3").encode()))
    (project / "app.log").unlink()
    project.apply()
    assert project.ids() == ["e1", "e2", "e3"]


def test_an_archive_is_resumed_after_a_kill(project):
    project.arm("after-commit", "after-file-write")
    read(project, gzip.compress(lines(*numbered(10_000)).encode()))
    assert project.ids() == numbered(10_000)


def test_an_archive_cut_short_fails_the_job_and_is_finished_once_whole(project):
    whole = gzip.compress(lines(*numbered(10_000)).encode())
    assert "in.jsonl is a damaged archive" in read(project, whole[: len(whole) // 2], code=1).text
    assert 0 < len(project.ids()) < 10_000 and not project.dead_letters()
    read(project, whole)
    assert project.ids() == numbered(10_000)


def test_the_options_that_choose_files(project):
    for name in ("old", "skip", "young"):
        project.write(f"logs/{name}.log", lines(f"{name}1"))
    options = {"exclude": ["skip*"], "start-at": "end", "min-age": "1h", "file-path-field": "from"}
    project.copy_flow(input=files("logs/*", **options))
    project.apply()
    for name in ("old", "skip", "young"):
        project.append(f"logs/{name}.log", lines(f"{name}2"))
    for name in ("old", "skip"):
        os.utime(project / f"logs/{name}.log", (0, 0))
    assert "`min-age` holds back logs/young.log," in project.apply().text
    assert project.events() == [{"id": "old2", "from": "logs/old.log"}]


def table(changed=None):
    """Fixed-width rows, so that a change in the middle moves no byte."""
    return "".join(f"{row:05},{'PAID' if row == changed else 'OPEN'}\n" for row in range(2000))


@pytest.mark.parametrize("name", ["mon.csv", "tue.csv"])
@pytest.mark.parametrize("more", ["", "02000,OPEN\n"])
def test_a_file_that_differs_only_in_its_middle_is_read(project, name, more):
    project.write("mon.csv", table())
    project.copy_flow(input=files("*.csv", json=False))
    project.apply()
    project.write(name, table(changed=1000) + more)
    if name != "mon.csv":
        (project / "mon.csv").unlink()
    project.apply()
    assert project.ids(field="_raw") == (table() + table(changed=1000) + more).split()


@pytest.mark.parametrize("packer", [bz2, lzma])
def test_other_archives_are_read_and_inherit_too(project, packer):
    project.write("app.log", lines(*numbered(1000)))
    project.copy_flow(input=files("app.log*"))
    project.apply()
    project.write("app.log.1.packed", packer.compress(lines(*numbered(1001)).encode()))
    (project / "app.log").unlink()
    project.apply()
    assert project.ids() == numbered(1001)


def test_an_archive_that_cannot_be_read_gives_no_events_and_holds_up_no_other_file(project):
    shutil.make_archive(project / "logs/a", "zip", project.write("source/a.log", "one\ntwo\n").parent)
    project.write("logs/b.log", "three\n")
    (project / "logs/loop.log").symlink_to("loop.log")
    project.copy_flow(input=files("logs/*", json=False))
    assert "logs/a.zip is a zip archive" in project.apply(code=1).text
    assert project.ids(field="_raw") == ["three"] and not project.dead_letters()


def test_a_run_during_compression_waits_for_it_and_repeats_nothing(project):
    project.write("app.log.1", lines("e1"))
    project.copy_flow(input=files("app.log*"))
    project.apply()
    project.append("app.log.1", lines("e2"))
    project.write("app.log.1.gz", gzip.compress(lines("e1", "e2").encode()))
    project.run("start")
    eventually(lambda: len(project.ids()) > 1)
    (project / "app.log.1").unlink()
    project.wait_for("copy", "finished")
    project.apply()
    assert project.ids() == ["e1", "e2"]


def test_a_copy_whose_last_line_has_no_newline_casts_no_doubt_on_its_successor(project):
    project.write("app.log", "e1\ne2")
    project.copy_flow(input=files("app*", json=False))
    project.apply()
    shutil.copy(project / "app.log", project / "app.log.1")
    project.write("app.log", "n1\nn2")
    project.apply()
    assert project.ids(field="_raw") == ["e1", "e2", "n1", "n2"]
