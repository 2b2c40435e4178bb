import gzip
import os
import shutil
import subprocess
import time
from contextlib import suppress

import pytest

from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage import crash_points, output_copies
from lyftctl.engine.storage.checkpoints import Checkpoints, Commit
from lyftctl.engine.storage.endpoints import JobContext
from lyftctl.engine.storage.file_sink import FileSink
from lyftctl.engine.storage.run_folder import RunFolder
from lyftctl.model.errors import JobBlocked
from lyftctl.model.ledger import ROTATED_AWAY, VANISHED
from lyftctl.model.manifest import JobSpec
from tests.support.project import files, lines, numbered, to_file


class Killed(BaseException):
    pass


class Job:
    """A committer in miniature: it writes the events that its checkpoint has not counted."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.checkpoints, self.hooks = folder, Checkpoints.in_memory(), {}
        folder.mkdir()
        monkeypatch.setattr(crash_points, "_reach", lambda point: self.hooks.pop(point, lambda: None)())

    def kill_at(self, point):
        def die():
            raise Killed

        self.hooks[point] = die

    def start(self, **limits):
        site = (self.folder, RunFolder(self.folder.parent), "run", self.checkpoints.read())
        context = JobContext(*site, JobSpec("out", []), self.checkpoints, lambda *_: None)
        self.sink = FileSink(context, "out", "events.jsonl", False, True, **limits)

    def count(self, name):
        return self.checkpoints.read().count("out", name)

    def write_up_to(self, total):
        ids, commit = numbered(total)[self.count("done") :], Commit()
        self.sink.write(Parcel(lines(*ids).encode(), len(ids)))
        commit.counts["out", "done"] = len(ids)
        self.sink.sync(commit)
        with crash_points.crash_points("commit"):
            self.checkpoints.commit(commit)
        self.sink.committed()

    def texts(self):
        """Oldest first."""
        paths = sorted(
            self.folder.rglob("*events*"), key=lambda path: (path.name == "events.jsonl", path.name)
        )
        return [(gzip.decompress if it.suffix == ".gz" else bytes)(it.read_bytes()).decode() for it in paths]


@pytest.fixture
def job(tmp_path, monkeypatch):
    return Job(tmp_path / "out", monkeypatch)


def sides(*effects):
    return [f"{side}-{effect}" for effect in effects for side in ("before", "after")]


ROTATION = ("rotate-stage", "rotate-rename", "rotate-replace")


@pytest.mark.parametrize("point", sides("file-write", "file-sync", "commit", "sign", *ROTATION))
def test_rotation_by_size_is_the_same_after_a_kill(job, point):
    job.start(size=36)
    job.write_up_to(2)
    job.kill_at(point)
    with pytest.raises(Killed):
        job.write_up_to(8)
    job.start(size=36)
    job.write_up_to(9)
    assert job.texts() == [lines(*numbered(3, start)) for start in (1, 4, 7)]


@pytest.mark.parametrize("point", sides("rotate-commit", *ROTATION))
def test_an_idle_file_is_rotated_once_by_age_through_a_kill(job, point, monkeypatch):
    job.start(every=3600)
    job.write_up_to(2)
    job.sink.idle()
    assert job.texts() == [lines("e1", "e2")]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    job.kill_at(point)
    with pytest.raises(Killed):
        job.sink.idle()
    job.start(every=3600)
    job.sink.idle()
    job.write_up_to(3)
    assert job.texts() == [lines("e1", "e2"), lines("e3")]


def test_an_event_larger_than_the_size_gets_a_file_and_the_checkpoint_lists_no_old_ones(job):
    job.start(size=5)
    for total in range(1, 41):
        job.write_up_to(total)
    assert job.texts() == [lines(id) for id in numbered(40)]
    assert sum(map(len, job.checkpoints.read().saved[""].values())) < 700


def test_rotation_overwrites_nothing(job):
    job.start(size=12)
    job.hooks["after-rotate-rename"] = lambda: (job.folder / "events.jsonl").write_text("theirs\n")
    with pytest.raises(FileExistsError):
        job.write_up_to(2)
    assert (job.folder / "events.jsonl").read_text() == "theirs\n"
    (job.folder / "events.jsonl").unlink()
    job.start(size=12)
    assert job.texts() == [lines("e1"), lines("e2")]


@pytest.fixture(params=["create", "nocreate", "create compress", "copytruncate", "copytruncate compress"])
def logrotate(request, job, tmp_path):
    program = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("logrotate is not installed")
    config = tmp_path / "logrotate.conf"
    config.write_text("\n".join([f"{job.folder}/events.jsonl {{", "rotate 5", *request.param.split(), "}\n"]))
    config.chmod(0o644)
    job.folder.chmod(0o755)
    return lambda: subprocess.run([program, "-f", "-s", tmp_path / "status", config], check=True)


def test_a_running_output_goes_on_after_logrotate(job, logrotate):
    job.start()
    job.write_up_to(2)
    logrotate()
    job.write_up_to(4)
    assert job.texts() == [lines("e1", "e2"), lines("e3", "e4")]
    assert (job.count(ROTATED_AWAY), job.count(VANISHED)) == (2, 0)


def test_uncommitted_lines_that_logrotate_took_after_a_kill_are_not_repeated(job, logrotate):
    job.start()
    job.write_up_to(2)
    job.kill_at("before-commit")
    with pytest.raises(Killed):
        job.write_up_to(4)
    logrotate()
    job.start()
    job.write_up_to(4)
    assert job.texts() == [lines("e1", "e2"), lines("e3", "e4")]


def test_a_first_commit_that_logrotate_took_after_a_kill_is_not_repeated(job, logrotate, monkeypatch):
    monkeypatch.setattr(output_copies, "QUIET_SECONDS", 0)  # or it waits for the copy, which is now empty
    job.start()
    job.kill_at("before-commit")
    with pytest.raises(Killed):
        job.write_up_to(2)
    logrotate()
    job.start()
    job.write_up_to(2)
    assert "".join(job.texts()) == lines("e1", "e2")


def test_a_copy_in_a_folder_below_is_found_and_cut(job):
    job.start()
    job.write_up_to(2)
    job.kill_at("before-commit")
    with pytest.raises(Killed):
        job.write_up_to(4)
    (job.folder / "old").mkdir()
    (job.folder / "events.jsonl").rename(job.folder / "old/events.jsonl.1")
    job.start()
    job.write_up_to(4)
    assert job.texts() == [lines("e1", "e2"), lines("e3", "e4")] and not job.count(VANISHED)


def test_lines_that_a_slow_copytruncate_drops_count_as_vanished(job, monkeypatch):
    monkeypatch.setattr(output_copies, "QUIET_SECONDS", 0)
    job.start()
    job.write_up_to(2)
    shutil.copy(live := job.folder / "events.jsonl", f"{live}.1")
    job.write_up_to(5)
    os.truncate(live, 0)
    job.write_up_to(6)
    assert (job.count(ROTATED_AWAY), job.count(VANISHED)) == (2, 3)


@pytest.mark.parametrize("point", [*sides("file-write", "file-sync"), "before-commit"])
def test_logrotate_in_the_middle_of_a_commit_loses_and_repeats_nothing(job, logrotate, point):
    job.start()
    job.write_up_to(2)
    job.hooks[point] = logrotate
    with suppress(JobBlocked):
        job.write_up_to(5)
    job.start()
    job.write_up_to(6)
    assert len(job.texts()) == 2 and "".join(job.texts()) == lines(*numbered(6))


@pytest.mark.parametrize("point", [None, *sides("file-write")])
def test_nothing_is_committed_between_the_copy_and_the_cut_of_copytruncate(job, point):
    live = job.folder / "events.jsonl"
    job.start()
    job.write_up_to(2)
    job.hooks[point] = lambda: shutil.copy(live, f"{live}.1")
    job.hooks.pop(None, lambda: None)()
    with pytest.raises(JobBlocked, match=r"is copied to|during a write"):
        job.write_up_to(4)
    os.truncate(live, 0)
    job.start()
    job.write_up_to(4)
    assert job.texts() == [lines("e1", "e2"), lines("e3", "e4")]


def test_another_file_with_the_same_lines_is_not_taken_for_a_copy(job):
    job.start()
    job.write_up_to(2)
    (twin := job.folder / "events-2.jsonl").write_text(lines(*numbered(4)))
    (job.folder / "events.jsonl").unlink()
    job.start()
    assert twin.read_text() == lines(*numbered(4)) and job.count(VANISHED) == 2


def test_rotated_files_are_verified_and_destroyed(project):
    project.write("in.jsonl", lines(*numbered(9)))
    project.copy_flow(output=to_file(rotate={"size": 24}), expect={"id": "id", "outputs": {"copy": 9}})
    assert "holds 9 events" in project.apply().text + project.run("verify").text
    first, second, *_ = sorted((project / "out").glob("events.0*.jsonl"))
    packed = project.write(f"{second}.gz", gzip.compress(second.read_bytes()))
    second.unlink()
    assert "holds 9 events" in project.run("verify", "--strict").text
    packed.unlink()
    assert "missing: e3, e4" in project.run("verify", code=3).text
    project.apply("--accept-missing")
    first.write_text(lines("e1", "e1"))
    said = project.run("verify", code=3).text
    assert first.name in said and "repeated: e1" in said
    project.destroy()
    assert not (project / "out").exists()
    project.write(first, "")
    assert first.name in project.run("audit", "flow", code=3).text


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"rotate": {"every": "1h"}}, "rotated files that would be an input"),
        ({"rotate": {"size": "1MB"}, "existing": "append"}, "cannot go with `existing: append`"),
        ({"rotate": {}}, "give `every`, `size` or both"),
    ],
)
def test_plan_refuses_a_rotation_that_cannot_work(project, options, refusal):
    project.write("logs/app.1.jsonl", lines("e1"))
    project.copy_flow(files("logs/*.*.jsonl"), output=to_file("logs/events.jsonl", **options))
    assert refusal in project.run("plan", code=1).text
