"""The `files` input: finds logs, follows them through rotations, and notices what was lost."""
