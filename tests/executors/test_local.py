import os

from lyftctl.executors import local
from lyftctl.sdk.run_folder import RunFolder
from lyftctl.sdk.system.disk import try_lock


def test_a_job_is_not_running_until_it_has_a_pid(tmp_path):
    run = RunFolder(tmp_path)
    run.jobs.mkdir()
    local.mark_stopped(run, "job")
    launcher = try_lock(run.lock("job"))
    assert local.status(run, "job").state == "starting"
    os.close(launcher)
    assert local.status(run, "job").state == "stopped"
