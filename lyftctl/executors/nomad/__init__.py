"""Runs jobs on Nomad, which does the scheduling and the restarting."""

NAME = "nomad"
PARTS = {"executor": {NAME: "executor:NomadExecutor"}, "resource": {NAME: "resource:NomadJobs"}}
