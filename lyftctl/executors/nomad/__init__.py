"""Runs jobs on Nomad, which does the scheduling and the restarting."""
