import pytest
import yaml

from tests.support.cluster import ACCESS_KEY, SECRET_KEY


@pytest.fixture
def cluster(project, s3, nomad, monkeypatch):
    """The groups `ingest` and `storage` are the two pools. `a1` and `b1` are pinned to those nodes.

    Commands have a token with the policy in the docs, until a test calls `use_token`.
    """

    def use_token(token):
        project.env["LYFTCTL_SECRET_NOMAD_TOKEN"] = token
        monkeypatch.setenv("LYFTCTL_SECRET_NOMAD_TOKEN", token)

    def set_group(name="ingest", **options):
        """None takes an option away."""
        merged = project.settings["groups"][name]["nomad"] | options
        project.settings["groups"][name]["nomad"] = {key: it for key, it in merged.items() if it is not None}
        project.write("lyftctl.yaml", yaml.safe_dump(project.settings))

    monkeypatch.setenv("LYFTCTL_SECRET_S3_KEY", SECRET_KEY)
    project.env["LYFTCTL_SECRET_S3_ID"] = ACCESS_KEY
    places = {"ingest": {"node-pool": "a"}, "storage": {"node-pool": "b"}}
    places |= {node: {"node-pool": node[0], "node": node} for node in ("a1", "b1")}
    access = {"address": nomad.address, "token": "${secret|nomad/token}"}
    groups = {name: {"nomad": access | place | {"tls": dict(nomad.tls)}} for name, place in places.items()}
    project.settings = {"groups": groups, "checkpoints": {"s3": s3.options}}
    project.use_token, project.set_group = use_token, set_group
    nomad.wait()
    use_token(nomad.token())
    set_group()
    return project
