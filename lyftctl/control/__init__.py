"""Decides what should run."""
