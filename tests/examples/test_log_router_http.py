import shutil
import subprocess
import sys

from tests.support.project import REPOSITORY


def test_the_six_ids_are_proven_at_the_destination_and_each_run_cleans_only_its_own(project):
    project.example("log-router-http")
    shutil.copytree(REPOSITORY / "examples/log-router", project.root.parent / "log-router")
    project.installed, project.env["LYFTCTL_SECRET_EVIDENCE_TOKEN"] = True, "made-up"
    command = [sys.executable, project / "destination.py", "0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=project.env, text=True, **streams) as destination:
        try:
            address = f"destination={destination.stdout.readline().strip()}/namespaces/critical"
            for prefix in ("a-", "b-"):
                text = project.apply("--prefix", prefix, "--var", address).text
                assert "6 ids: gw-002, gw-006, gw-010, wk-001, wk-005, wk-009" in text
            assert "No residue" in project.destroy("--prefix", "a-").text
            project.run("verify", "b-log-router-http")
        finally:
            destination.kill()
    assert "cannot be looked at" in project.run("audit", "a-log-router-http", code=3).text
