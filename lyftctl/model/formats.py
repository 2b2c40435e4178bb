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
