"""Expressions and script sandboxes."""
