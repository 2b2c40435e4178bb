"""Helps with writing a workflow: scaffolds, tests, traces and previews."""
