"""An output that writes only `observe`, `examine` and `remove` is as safe as a built-in one."""

import pytest

from tests.support.plugins import Packages
from tests.support.project import eventually, files, lines, to_file
from tests.support.teardown import applied, found

SHELF = """
import os


class Books(OutputResource):
    on_disk = "folder"

    def observe(self):
        return [f"{self.address}/{it.name}" for it in self.path.glob("*.jsonl")]

    def examine(self):
        held = [line for it in self.path.glob("*.jsonl") for line in it.read_bytes().splitlines()]
        return Readback(len(held), lambda: iter(held))

    def remove(self):
        for it in self.path.glob("*.jsonl"):
            it.unlink()


class Writer(StagingSink):
    def __init__(self, context, step, folder):
        self.folder = folder
        super().__init__(context, step)

    def stage(self, name, data):
        (self.folder / f"{name}.staged").write_bytes(data)

    def staged(self):
        return [it.stem for it in self.folder.glob("*.staged")]

    def publish(self, name):  # under a name that does not give the run away
        (self.folder / f"{name}.staged").rename(self.folder / f"{os.urandom(4).hex()}.jsonl")

    def discard(self, name):
        (self.folder / f"{name}.staged").unlink()


class Shelf(SinkOutput):
    resources = {"books": Books}

    path: LocalPath

    def owns(self, step):
        return [Owned("books", self.path, step)]

    def open(self, context, step):
        return Writer(context, step, context.base / self.path)
"""


def shelf(**options):
    return {"shelf": {"path": "shelf", **options}}


@pytest.fixture(autouse=True)
def installed(project, tmp_path):
    packages = Packages(tmp_path / "packages")
    project.env["PYTHONPATH"] = str(packages.folder)

    def install(more=""):
        packages.install(f"{SHELF}\n{more}\n", outputs={"shelf": "Shelf"})

    install()
    return install


def faults(project):
    return project.json("status")["deployments"][0]["faults"]


def books(project):
    return list(project.root.glob("shelf/*.jsonl"))


def test_the_only_copy_is_held_back_until_a_purge(project):
    applied(project, shelf())
    project.assert_green()
    (project / "in.jsonl").unlink()
    assert "it may be the only copy" in project.destroy(code=3).text
    assert books(project) and found(project, code=3)["shelf"] == "residue"
    project.destroy("--purge")
    assert not (project / "shelf").exists() and found(project, code=0) == {}


def test_a_lost_event_fails_verify_and_is_not_called_gone(project):
    (book,) = books(applied(project, shelf()))
    book.unlink()
    assert "shelf is missing 3 delivered events" in project.run("verify", code=3).text
    project.destroy(code=3)
    assert found(project, code=3) == {"shelf": "unproven"}


def test_what_is_left_after_a_loss_is_held_back_until_that_is_accepted(project):
    (book,) = books(applied(project, shelf()))
    book.write_text(lines("e1", "mine"))
    assert "shelf is missing 1 delivered event" in project.run("verify", code=3).text
    for _ in range(2):
        project.destroy(code=3)
    assert project.ids(book) == ["e1", "mine"]
    project.destroy("--accept-missing")
    assert not books(project)


def test_an_altered_event_fails_verify_while_the_job_runs(project):
    applied(project, shelf(), input=files(follow=True))
    eventually(lambda: "holds 3 events, as written" in project.run("verify").text)
    (book,) = books(project)
    book.write_text(book.read_text().replace("e2", "xx"))
    assert "shelf is not what was written" in project.run("verify", code=3).text


@pytest.mark.parametrize("follow", [False, True], ids=["finished", "running"])
def test_a_lost_event_fails_status_until_it_is_accepted(project, follow):
    applied(project, shelf(), input=files(follow=follow))
    (book,) = eventually(lambda: books(project))
    book.write_text(lines("e1", "e2"))
    eventually(lambda: faults(project) == ["shelf is missing 1 delivered event"])
    project.apply("--accept-missing")
    project.run("status", "--check")
    project.run("stop")
    assert "holds 2 events, by count alone; 1 more" in project.run("verify").text
    book.write_text(lines("e1"))
    project.run("verify", code=3)


def test_an_altered_event_fails_verify_and_is_held_back_at_every_destroy(project):
    (book,) = books(applied(project, shelf()))
    assert "holds 3 events, as written" in project.run("verify").text
    book.write_text(book.read_text().replace("e2", "xx"))
    assert "shelf is not what was written" in project.run("verify", code=3).text
    for _ in range(2):
        project.destroy(code=3)
    assert project.ids(book) == ["e1", "xx", "e3"]


def test_a_sink_with_a_form_of_its_own_is_only_counted(project, installed):
    installed("Books.examine = lambda it: Readback(3 * len(it.observe()), lambda: [b'{}'], verbatim=False)")
    assert "holds 3 events, by count alone" in applied(project, shelf()).run("verify").text
    project.destroy()


def test_an_observe_that_overlooks_events_does_not_make_them_gone(project, installed):
    installed("Books.observe = lambda _: []")
    assert "its `observe` lists nothing" in " ".join(applied(project, shelf()).destroy(code=3).text.split())
    assert books(project) and found(project, code=3)["shelf"] == "unproven"


def test_events_that_left_an_earlier_place_are_not_called_gone(project):
    (book,) = books(applied(project, shelf()))
    project.append("in.jsonl", lines("e4"))
    project.copy_flow(output=shelf(path="second"))
    project.apply()
    book.rename(project / "taken")
    project.destroy(code=3)
    assert found(project, code=3) == {"shelf": "unproven"}


def test_a_place_may_pass_to_another_step(project):
    project.write("in.jsonl", "")
    for number, (a, b) in enumerate([(shelf(), "discard"), ("discard", shelf())]):
        project.append("in.jsonl", lines(f"e{number}"))
        outputs = {"a": {"from": "read", "output": a}, "b": {"from": "read", "output": b}}
        project.workflow({"read": {"input": files()}, **outputs})
        project.apply()
    project.destroy()
    assert found(project, code=0) == {}


def test_a_commit_that_was_never_published_is_no_loss_and_is_not_removed(project, installed):
    sees_all = "Books.observe = lambda self: [str(it) for it in self.path.glob('*')]\n"
    installed(sees_all + "Writer.publish = lambda *_: {}[0]")
    project.write("in.jsonl", lines("e1"))
    project.copy_flow(output=shelf())
    project.apply(code=1)
    assert faults(project) == ["1 failed job"]
    assert "before it had published" in " ".join(project.destroy(code=3).text.split())
    assert list(project.root.glob("shelf/*.staged"))


def test_an_event_that_was_added_fails_verify_and_is_held_back(project):
    applied(project, shelf()).write("shelf/mine.jsonl", lines("mine"))
    assert "it holds 4 events, but 3 were delivered" in project.run("verify", code=3).text
    assert "1 event too many" in project.destroy(code=3).text
    assert project.ids("shelf/mine.jsonl") == ["mine"]


def test_what_other_programs_consume_is_unchecked_and_no_fault(project):
    (book,) = books(applied(project, shelf(consumed=True)))
    book.unlink()
    assert "3 events in files that other programs have taken" in project.run("verify").text
    project.run("verify", "--strict", code=3)
    project.destroy()


def test_a_folder_that_was_moved_is_not_called_gone(project):
    (applied(project, shelf()) / "shelf").rename(project / "attic")
    project.destroy("--purge", code=3)
    assert found(project, code=3)["shelf"] == "unproven"


def test_plan_refuses_what_is_there_already_and_an_input_that_covers_it(project):
    project.write("in.jsonl", lines("e1"))
    theirs = project.write("shelf/theirs.jsonl", lines("theirs"))
    project.copy_flow(output=shelf())
    assert "this deployment did not create it" in project.run("plan", code=1).text
    theirs.unlink()
    project.copy_flow(files("**/*.jsonl"), output=shelf())
    assert "shelf is an output, and also an input" in project.run("plan", code=1).text


def test_it_is_no_second_copy_for_another_deployment_that_is_destroyed_with_it(project):
    applied(project, shelf(retain=False))
    project.workflow({"copy": {"input": files("shelf/*.jsonl"), "output": to_file()}}, name="second")
    project.apply("second.lyft.yaml")
    (project / "in.jsonl").unlink()
    assert "this destroy also removes" in project.destroy("--all", code=3).text
    assert not books(project) and project.ids() == ["e1", "e2", "e3"]
