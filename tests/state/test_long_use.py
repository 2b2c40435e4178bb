"""One store may be held for hours, and by several threads."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from lyftctl.control import versions
from lyftctl.state import catalog
from lyftctl.state.opening import open_state
from tests.support.project import REPOSITORY, lines


def test_it_follows_a_state_that_is_moved_to_its_place(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow()
    project.apply()
    place = project.root.parent / "deeper/down/state"
    state = open_state(place)
    assert state.anchor == place
    place.parent.mkdir(parents=True)
    (project / "state").rename(place)
    assert state.anchor == project / "state"


def test_it_sees_a_copy_become_a_move(project):
    project.write("in.jsonl", lines("e1"))
    project.copy_flow()
    project.apply()
    place = shutil.copytree(project / "state", project.root.parent / "deeper/down/state")
    state = open_state(place)
    assert state.anchor == place
    shutil.rmtree(project / "state")
    assert state.anchor == project / "state"


def test_it_forgets_the_files_that_the_state_no_longer_has(project):
    watcher = open_state(project / "state")
    for number in range(5):
        file = project.copy_flow(actions=[{"add": {"output-fields": {"edition": number}}}])
        draft = versions.upsert(open_state(project / "state"), file)
        assert f"edition: {number}" in str(catalog.snapshot(watcher, draft))
    assert watcher._texts.keys() == watcher.file_users().keys()


def test_threads_read_a_state_of_an_earlier_format_and_change_nothing(project):
    archive = REPOSITORY / "tests/fixtures/format-1-defaults.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "-C", project.root], check=True)
    state, before = open_state(project / "state"), project.tree()
    with ThreadPoolExecutor(8) as threads:
        seen = list(threads.map(lambda _: state.deployments(), range(100)))
    assert seen[0] and seen == [open_state(project / "state").deployments()] * 100
    assert project.tree() == before
