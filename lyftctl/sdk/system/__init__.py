"""Durable files, files in memory, kernel locks and child processes."""
