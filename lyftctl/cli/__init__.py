"""Arguments, approval and exit codes."""
