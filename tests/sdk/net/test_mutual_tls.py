"""`call`, `http-post` and its evidence, against servers that require a client certificate."""

import shutil
from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.project import eventually, lines
from tests.support.server import Server

QUICK = {"base": "20ms", "max": "100ms"}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "pki")


@pytest.fixture
def server(authority):
    """Echoes a call. It keeps what is posted, and lists it one to a page."""
    stored = {}

    def answer(request):
        name = request.path[1:]
        if name == "call":
            return 200, request.body
        if request.method == "GET":
            start = int(name or 0)
            link = {"Link": ["</>; rel=first", f'<{start + 1}>; rel="Next last"']}
            return 200, list(stored.values())[start : start + 1], link if start + 1 < len(stored) else {}
        stored.update({event["id"]: event for event in request.lines()})
        stored.pop(name, None)
        return 200

    server = Server(answer, authority.server("api.internal"))
    server.stored = stored
    yield server
    server.stop()


def deploy(project, server, tls, evidence=()):
    evidence = {"list": {"url": server.url}, "delete": {"url": f"{server.url}/{{id}}"}, **dict(evidence)}
    post = {"url": server.url, "tls": tls, "run-field": "run", "evidence": evidence, "backoff": QUICK}
    call = {"http": {"url": f"{server.url}/call", "tls": tls}, "circuit-breaker": {"reset-timeout": "100ms"}}
    project.write("in.jsonl", lines("e1", "e2", "e3"))
    return project.copy_flow(actions=[{"call": call}], output={"http-post": post})


def test_the_state_alone_is_enough_to_destroy_and_never_holds_the_key(project, authority, server, tmp_path):
    tls = authority.client() | {"server-name": "api.internal"}
    key = Path(tls["key"]).read_text()
    workflow = deploy(project, server, tls | {"key": "${secret|api/key}"})
    project.run("secret", "set", "api/key", input=key)
    said = project.run("plan", "--out", "p").text + project.run("apply", "p").text
    assert list(server.stored) == ["e1", "e2", "e3"]
    project.assert_absent(key.splitlines()[1], said)
    workflow.unlink()
    elsewhere = ["flow", "--state", project / "state"]
    project.destroy(*elsewhere, cwd=tmp_path)
    assert not server.stored and "No residue" in project.run("audit", *elsewhere, cwd=tmp_path).text


def test_a_refused_certificate_blames_no_event_and_its_renewal_needs_no_restart(
    project, authority, server, tmp_path
):
    tls = Authority(tmp_path / "other").client() | {"ca": authority.ca, "server-name": "api.internal"}
    good = authority.client()
    deploy(project, server, tls | {"key": good["key"]})
    assert "`tls.key` is not the key of `tls.cert`" in project.run("plan", code=1).text
    deploy(project, server, tls)
    project.apply("--detach")
    eventually(lambda: "refused the client's certificate" in (project.job("copy").cause or ""))
    for name in ("cert", "key"):
        shutil.copy(good[name], tls[name])
    project.wait_for("copy", "finished")
    assert list(server.stored) == ["e1", "e2", "e3"] and not project.dead_letters()


def test_evidence_may_have_a_block_of_its_own(project, authority, server):
    anonymous = {"ca": authority.ca, "server-name": "api.internal"}
    deploy(project, server, authority.client() | anonymous, {"tls": anonymous})
    assert "requires a client certificate" in " ".join(project.apply(code=3).text.split())
    assert len(server.stored) == 3
