import gzip
import json
from contextlib import closing

import pytest

from lyftctl.connectors.files.reading import lineage
from lyftctl.connectors.files.reading.input import Files
from lyftctl.connectors.files.reading.newcomers import replica_key
from lyftctl.connectors.files.reading.tracker import FileTracker
from lyftctl.engine.checkpoints.database import Checkpoints
from lyftctl.engine.checkpoints.run_store import FolderRunStore
from lyftctl.model.errors import JobFailed
from lyftctl.model.manifest import JobSpec, Placement
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext
from tests.support.log_world import pack
from tests.support.project import edge, files, lines


def context_of(base, checkpoints, job):
    run = FolderRunStore(base / "state/runs/run", "run")
    return JobContext(base, run, checkpoints.read(), job, checkpoints, lambda *_: None)


def read_as_replicas(base, checkpoints, count):
    ids = []
    for replica in range(count):
        job, changes = JobSpec("read", [], replica=replica, replicas=count), Commit()
        source = Files(path="in/*", json=True).open(context_of(base, checkpoints, job), "read")
        while taken := source.take(1 << 20):
            ids += [json.loads(line)["id"] for line in taken.chunk.data.splitlines()] if taken.chunk else []
            changes.absorb(taken.changes)
        checkpoints.commit(changes)
    return sorted(ids)


def write_files(project, letter, count=12):
    ids = [f"{letter}{number}" for number in range(count)]
    for id in ids:
        project.write(f"in/{id}", lines(id))
    return ids


def stored_ids(project):
    return sorted(id for path in (project / "out/store").glob("*.jsonl") for id in project.ids(path))


@pytest.mark.parametrize("then", [1, 3, 5])
def test_a_file_has_one_reader_through_renames_archives_and_a_new_count(project, then):
    ids = write_files(project, "a")
    with Checkpoints.in_memory() as checkpoints:
        assert read_as_replicas(project.root, checkpoints, 3) == sorted(ids)
        for id in ids:
            project.append(f"in/{id}", lines(f"{id}+"))
        for id in ids[:6]:
            project.write(f"in/{id}.gz", gzip.compress((project / f"in/{id}").read_bytes()))
        for id in ids[:6]:
            (project / f"in/{id}").unlink()
        for id in ids[6:]:
            (project / f"in/{id}").rename(project / f"in/{id}.1")
        assert read_as_replicas(project.root, checkpoints, then) == sorted(f"{id}+" for id in ids)
        assert read_as_replicas(project.root, checkpoints, 2) == []


def test_a_finite_input_with_no_file_fails_on_a_node(tmp_path):
    placement = Placement("any", {}, pinned=True)
    with Checkpoints.in_memory() as checkpoints:
        context = context_of(tmp_path, checkpoints, JobSpec("read", [], placement=placement))
        with pytest.raises(JobFailed, match="no file matches"):
            Files(path="in/*").open(context, "read")
        assert Files(**{"path": "in/*", "allow-empty": True}).open(context, "read").exhausted()


def test_crashes_and_changes_of_count_lose_and_repeat_nothing(project):
    ids = []
    for letter, count in zip("abc", (3, 2, 1), strict=True):
        ids += write_files(project, letter)
        step = {"input": files("in/*"), "replicas": count, "output": edge("out/store")}
        project.workflow({"copy": step}, workers=1, expect={"id": "id", "outputs": {"copy": {"ids": ids}}})
        project.arm("after-register", "after-receipt-sync")
        project.apply()
        assert stored_ids(project) == sorted(ids)
        project.run("verify")


def follow_as(base, checkpoints, replica):
    context = context_of(base, checkpoints, JobSpec("read", [], replica=replica, replicas=2))
    return closing(Files(path="in/*", follow=True).open(context, "read"))


def drain(source, checkpoints):
    source._scan()
    data = b""
    while taken := source.take(1 << 20):
        checkpoints.commit(taken.changes)
        data += taken.chunk.data if taken.chunk else b""
    return data


@pytest.fixture
def archives_go_to_replica_1(monkeypatch):
    job = JobSpec("read", [], replica=1, replicas=2)
    keys = {job.takes(str(number)): number for number in range(20)}

    def new_generation(file, kin=""):
        return f"{replica_key(kin) or keys[file.name.endswith('.gz')]}-{file.name}"

    monkeypatch.setattr(lineage, "new_generation", new_generation)


@pytest.mark.usefixtures("archives_go_to_replica_1")
@pytest.mark.parametrize("begun", [True, False])
def test_an_archive_that_is_being_made_waits_for_another_replicas_original(project, begun):
    original = project.write("in/a", "e1\n")
    with Checkpoints.in_memory() as checkpoints:
        if begun:
            with follow_as(project.root, checkpoints, 0) as first:
                assert drain(first, checkpoints) == b"e1\n"
        project.write("in/a.gz", gzip.compress(b"e1\n"))
        with follow_as(project.root, checkpoints, 1) as second:
            assert drain(second, checkpoints) == b""
            original.unlink()
            assert drain(second, checkpoints) == (b"" if begun else b"e1\n")


@pytest.mark.usefixtures("archives_go_to_replica_1")
def test_a_file_that_is_archived_before_it_is_registered_leaves_no_heir(project, monkeypatch):
    original, look = project.write("in/a", "e1\n"), FileTracker.look

    def look_then_archive(tracker, *rest):
        found = look(tracker, *rest)
        if original.exists():
            pack(original, project / "in/a.gz")
        return found

    monkeypatch.setattr(FileTracker, "look", look_then_archive)
    with Checkpoints.in_memory() as checkpoints:
        with follow_as(project.root, checkpoints, 0) as first:
            assert drain(first, checkpoints) == b""
        with follow_as(project.root, checkpoints, 1) as second:
            assert drain(second, checkpoints) == b"e1\n"
