"""Compares a workflow with the state and the system, and makes a plan."""
