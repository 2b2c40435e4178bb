"""Durable files, kernel locks and child processes."""
