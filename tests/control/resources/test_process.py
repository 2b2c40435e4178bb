import os

from lyftctl.control.resources import process
from lyftctl.engine.storage.disk import try_lock
from lyftctl.engine.storage.run_folder import RunFolder


def test_a_job_is_not_running_until_it_has_a_pid(tmp_path):
    run = RunFolder(tmp_path)
    run.jobs.mkdir()
    process.mark_stopped(run, "job")
    launcher = try_lock(run.lock("job"))
    assert process.status(run, "job").state == "starting"
    os.close(launcher)
    assert process.status(run, "job").state == "stopped"
