"""Outputs and an input for trying things out, which reach no other system."""

PARTS = {"input": {"echo": "echo:Echo"}, "output": {"discard": "discard:Discard", "print": "print:Print"}}
