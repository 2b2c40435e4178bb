"""Commands for a deployment that is already applied."""
