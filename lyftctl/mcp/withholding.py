"""Keeps events and secrets out of answers."""

import re
from typing import Any

from msgspec.structs import replace

from lyftctl.model import secrets
from lyftctl.model.plan import DeploymentPlan, Plan

WITHHELD = "[withheld]"
ABORT_MESSAGE = re.compile(r"(aborted at line \S+ of .*?: ).*", re.DOTALL)
"""The message of an `abort` action, which may quote the event's fields."""


def without_file_texts(plan: Plan) -> Plan:
    """The plan without the text of any file, since a file of events can be named as a lookup table."""
    return replace(plan, deployments=list(map(_without_file_texts, plan.deployments)))


def _without_file_texts(part: DeploymentPlan) -> DeploymentPlan:
    jobs = [replace(job, files=dict.fromkeys(job.files, WITHHELD)) for job in part.manifest.jobs]
    changes = [replace(it, fields=[]) if it.kind == "script" else it for it in part.changes]
    return replace(part, manifest=replace(part.manifest, jobs=jobs), changes=changes, origin=None)


def masked(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: masked(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(masked, data))
    return ABORT_MESSAGE.sub(rf"\1{WITHHELD}", secrets.scrub(data)) if isinstance(data, str) else data
