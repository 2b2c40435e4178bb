import re

from lyftctl.model.manifest import ComponentSpec, JobSpec, Link, Manifest, StepSpec
from lyftctl.views import diagram

HOSTILE = '"]; <b>x</b> `a` _b_ #35; &lt; %%{init}%% direction TB |\nclick \\'
SHOWN = HOSTILE.replace("\n", "\\n")


def hostile_manifest():
    first = StepSpec(HOSTILE, input=ComponentSpec("files", {"path": HOSTILE}))
    return Manifest(HOSTILE, [JobSpec(HOSTILE, [first, StepSpec("end", links=[Link(HOSTILE, HOSTILE)])])])


def test_graph_shows_jobs_and_durable_edges_without_a_state(project):
    project.edge_flow()
    mermaid = project.run("graph").stdout
    assert mermaid.count("subgraph") == 2
    assert 'w0s0 ==>|"durable"| w0s1' in mermaid
    assert 'w0s0 -> w0s1 [label="durable", style=bold]' in project.json("graph", "--format", "dot")["graph"]
    assert not (project / "state").exists()


def test_hostile_text_stays_in_its_mermaid_label():
    text = "\n".join(diagram.mermaid([hostile_manifest()]))
    labels = [line for label in re.findall(r'"([^"]*)"', text) for line in label.split("<br>")]
    assert all(re.fullmatch(r"([a-zA-Z0-9 /]|#\d+;)+", it) and "direction TB" not in it for it in labels)
    assert [re.sub(r"#(\d+);", lambda it: chr(int(it[1])), label) for label in labels].count(SHOWN) == 3


def test_hostile_text_stays_in_its_dot_label():
    text, quoted = "\n".join(diagram.dot([hostile_manifest()])), r'"((?:[^"\\]|\\.)*)"'
    assert "click" not in re.sub(quoted, "", text)
    assert re.sub(r"\\(.)", r"\1", re.findall(quoted, text)[-1]).replace("&amp;", "&") == SHOWN
