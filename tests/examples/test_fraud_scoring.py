import subprocess
import sys


def test_payments_are_scored_and_one_with_an_unknown_field_is_refused(project):
    project.example("fraud-scoring")
    project.env["LYFTCTL_SECRET_SCORING_API_TOKEN"] = "CANARY-71"
    command = [sys.executable, project / "service.py", "0"]
    with subprocess.Popen(command, env=project.env, stdout=subprocess.PIPE, text=True) as service:
        try:
            said = project.apply("--var", f"service={service.stdout.readline().strip()}").text
        finally:
            service.kill()
    assert project.ids("out/fraud-scoring/review.jsonl", "score") == [100, 60]
    assert project.ids("out/fraud-scoring/approved.jsonl") == ["p1", "p3", "p6"]
    [refused] = project.events("out/fraud-scoring/unscored.jsonl")
    assert "answered 422" in refused["reason"] and "unknown fields: coupon" in refused["reason"]
    project.assert_absent("CANARY-71", said)
