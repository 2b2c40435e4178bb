"""Lua expressions, which any action may take as its `condition`, and their sandbox."""
