"""status, verify and audit. They look, and change nothing."""
