"""The format of stored manifests.

A manifest leaves defaults out. So one that was stored in an earlier format has the old defaults written
into it, and goes on doing what was reviewed. The next plan then shows the change. Each component
knows its own old defaults: see `Component.old_defaults`.
"""

from typing import Any

FORMAT = 2
"""Of the state, of plan files and of a job's orders."""

Document = dict[str, Any]
"""Decoded JSON, since an earlier format need not fit today's types."""


def upgrade_placement(job: Document, format: int) -> None:
    """Format 1 knew only Nomad, and had every one of its options as a field of the placement."""
    if format == 1 and (old := job.get("placement")):
        defaults = {"namespace": "default", "node_pool": "default", "cpu": 500, "memory": 512}
        options = {name.replace("_", "-"): it for name, it in old.items() if it != defaults.get(name)}
        job["placement"] = {"executor": "nomad", "options": options, "memory": old["memory"]}
        if old["node"]:
            job["placement"]["pinned"] = True
