"""The `file` output: one file that is appended to, and its rotations."""
