"""Ways to read what destroy and audit said."""

from tests.support.project import lines, numbered


def to_store(path="out/store", **options):
    return {"file-store": {"path": path, **options}}


def applied(project, output=None, count=3, **flow):
    project.write("in.jsonl", lines(*numbered(count)))
    project.copy_flow(output=output, **flow)
    project.apply()
    return project


def found(project, *args, code, **options):
    """The state of each finding other than `gone`, by address. The text must agree with the JSON."""
    (audit,) = project.json("audit", *args, code=code, **options)["audits"]
    left = (it for it in audit["findings"] if it["state"] not in ("gone", "shared"))
    # A store and its folder have one address, and the store's finding is the one that counts.
    states = {it["address"]: it["state"] for it in sorted(left, key=lambda it: it["kind"] != "folder")}
    assert audit["ok"] == (code == 0)
    assert ("No residue" in project.run("audit", *args, code=code, **options).text) == (not states)
    return states


def segments(project, folder="out/store"):
    return sorted((project / folder).glob("[!.]*.jsonl"))
