"""Runs jobs on Nomad, which does the scheduling and the restarting."""

PARTS = {"resource": {"nomad": "resource:NomadJobs"}}
