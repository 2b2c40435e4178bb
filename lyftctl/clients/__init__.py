"""Talks to other systems."""
